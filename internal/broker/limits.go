package broker

import (
	"cmp"
	"sync"
	"time"
)

const (
	// defaultMaxRequest is the socket.request.max.bytes of a broker that does not set it.
	defaultMaxRequest = 100 << 20
	// requestOverhead is room for a produce request's header, with the longest client id, transactional id and topic.
	requestOverhead = 4 << 10

	// LargestBatch is the most that fits in a request under the brokers' default limit.
	LargestBatch = defaultMaxRequest - requestOverhead
	// SmallRequest is a size that every broker takes, so a hang-up on it has another cause.
	SmallRequest = 32 << 10

	// commonRequest is the most that librdkafka sends by default, which services therefore take.
	commonRequest = 1_000_000
	// learnedFor is how long a limit is believed. The broker may be given a higher
	// one, and a faulty network can look like a limit.
	learnedFor = 10 * time.Minute
)

// RequestLimits bound the bytes of batches in one produce request.
type RequestLimits struct {
	Target  int // what several records may take together
	Largest int // what one record may take
}

// learnedLimits is what hang-ups have shown. A broker states its limit in no other way.
type learnedLimits struct {
	mu      sync.Mutex
	limits  RequestLimits
	expires time.Time
}

// RequestLimits returns those of KAFKA_MAX_REQUEST, or lower ones that have been learned.
func (c *Client) RequestLimits() RequestLimits {
	c.learned.mu.Lock()
	defer c.learned.mu.Unlock()
	return c.currentLimits()
}

func (c *Client) currentLimits() RequestLimits {
	if time.Now().Before(c.learned.expires) {
		return c.learned.limits
	}
	configured := min(cmp.Or(int(c.settings.MaxRequest), defaultMaxRequest), defaultMaxRequest) - requestOverhead
	return RequestLimits{Target: configured, Largest: configured}
}

// LowerRequestLimits notes that a broker keeps hanging up on a request of so
// many bytes. oneRecord says that the request cannot be made smaller.
func (c *Client) LowerRequestLimits(size int, oneRecord bool) {
	c.learned.mu.Lock()
	defer c.learned.mu.Unlock()
	limits := c.currentLimits()
	if size > commonRequest {
		limits.Target = min(limits.Target, commonRequest)
	} else {
		limits.Target = min(limits.Target, size/2)
	}
	if oneRecord {
		limits.Largest = min(limits.Largest, size-1)
	}
	c.learned.limits = limits
	c.learned.expires = time.Now().Add(learnedFor)
}
