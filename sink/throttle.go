package sink

import (
	"sync"
	"time"
)

// throttleMemory is how long a producer expects a quota after it has last met one.
const throttleMemory = 10 * time.Minute

// ThrottledUntil returns when the next record set may be sent under the brokers' quotas.
//
// A producer never waits by itself. A wait inside a transaction could outlast
// its timeout, and one before a plain batch would let a replaced owner send it
// late. A broker takes what it is sent and then names the time that makes up for
// all of it, so it is enough for the caller to wait between record sets.
func (p *Producer) ThrottledUntil() time.Time { return p.throttle.end() }

// throttle is the latest time that a broker has asked the producer to wait for.
type throttle struct {
	mu    sync.Mutex
	until time.Time
}

func (t *throttle) note(length time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(length); length > 0 && until.After(t.until) {
		t.until = until
	}
}

func (t *throttle) end() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.until
}

func (t *throttle) recent() bool { return time.Since(t.end()) < throttleMemory }
