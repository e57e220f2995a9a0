package sink

import (
	"sync"
	"time"
)

// throttleMemory is how long a producer expects a quota after it has last met one.
const throttleMemory = 10 * time.Minute

// Throttle is what brokers' quotas have asked of a producer.
//
// A producer never waits by itself. A wait inside a transaction could outlast
// its timeout, and one before a plain batch would let a replaced owner send it
// late. A broker takes what it is sent and then names the time that makes up for
// all of it, so a caller that waits between record sets keeps to the quota.
type Throttle struct {
	Until time.Time     // when the next record set may be sent
	Total time.Duration // all the time that brokers have asked for
}

// Throttle returns the state after the latest reply.
func (p *Producer) Throttle() Throttle {
	p.throttle.mu.Lock()
	defer p.throttle.mu.Unlock()
	return p.throttle.state
}

type throttleTracker struct {
	mu    sync.Mutex
	state Throttle
}

// note counts overlapping throttle times once.
func (t *throttleTracker) note(length time.Duration) {
	if length <= 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	until := time.Now().Add(length)
	if until.After(t.state.Until) {
		t.state.Total += min(length, until.Sub(t.state.Until))
		t.state.Until = until
	}
}

func (t *throttleTracker) recent() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.state.Until) < throttleMemory
}
