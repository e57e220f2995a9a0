package monitor

import (
	"log/slog"
	"sync"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/source"
)

const (
	// A worker is judged by so long a run of full batches, if it is then at least lateAfter behind.
	judgedOver = 3 * time.Second
	lateAfter  = 10 * time.Second
	// suggestedFor lets an operator see the suggestion after a backlog has gone.
	suggestedFor = 10 * time.Minute
)

// CatchUpStatus is what has become of TAILRACE_CATCH_UP in a worker.
type CatchUpStatus struct {
	checkpoint.CatchUp
	Events int64 // built from the oplog
	Off    bool  // this worker has found a difference
}

// CatchUp follows a worker's backlogs. It is an oplog.Observer, and safe for concurrent use.
type CatchUp struct {
	log *slog.Logger

	mu     sync.Mutex
	status CatchUpStatus
	// The current run of full batches: when it began, and how long they have waited for the event loop.
	began    time.Time
	waited   time.Duration
	heldBack time.Time // when the change stream was last found to be the limit
}

// Taken notes that the event loop has taken a batch of a change stream that the oplog could replace.
// Batches that hardly wait for the loop show that the loop waits for them.
func (c *CatchUp) Taken(batch source.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.waited += now.Sub(batch.Read)
	if batch.Full && !c.began.IsZero() {
		run := now.Sub(c.began)
		if run < judgedOver {
			return
		}
		if c.waited < run/5 && now.Sub(batch.Position.Clock()) >= lateAfter {
			c.heldBack = now
		}
	}
	c.waited = 0
	c.began = time.Time{}
	if batch.Full {
		c.began = now
	}
}

// Built notes events that were built from the oplog.
func (c *CatchUp) Built(events int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Events += int64(events)
	if !c.status.Off {
		c.status.Problem = ""
	}
}

// Unusable notes why the oplog cannot be read.
func (c *CatchUp) Unusable(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if problem := "TAILRACE_CATCH_UP=oplog cannot be used: " + cause.Error(); problem != c.status.Problem && !c.status.Off {
		c.status.Problem = problem
		c.log.Warn(problem)
	}
}

// Differed notes that the oplog and the change stream have disagreed.
func (c *CatchUp) Differed(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Off = true
	c.status.Problem = "TAILRACE_CATCH_UP=oplog has turned itself off until the next start or reload, and the change stream's events were published: " + cause.Error()
	c.log.Error(c.status.Problem)
}

// Status returns what is known so far.
func (c *CatchUp) Status() CatchUpStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	status.Suggested = time.Since(c.heldBack) < suggestedFor
	return status
}
