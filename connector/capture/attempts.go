package capture

import (
	"errors"
	"fmt"

	"tailrace/checkpoint"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/sink"
)

// Attempts is all that a worker remembers from one session to the next: what it
// has tried for the collections that fail. The zero value is that of a new owner.
type Attempts struct {
	retried  bool                      // the collections that were parked have had their new try
	refusals publish.Refusals          // found after the records were encoded
	resized  map[change.Namespace]bool // has had its one new try with the topic's present size limit
}

// Refused takes the error with which a publisher ended. The next session parks those collections.
func (a *Attempts) Refused(refusals publish.Refusals) { a.refusals = refusals }

// retryParked has the next session try the parked collections again.
func (a *Attempts) retryParked() { a.retried = false }

// takeRetry reports whether this session tries the parked collections again.
func (a *Attempts) takeRetry() bool {
	due := !a.retried
	a.retried = true
	return due
}

// parkRefused parks the collections whose records Kafka refused in the last session.
func (a *Attempts) parkRefused(parker *parker, collections collections) error {
	refusals := a.refusals
	a.refusals = nil
	if a.resized == nil {
		a.resized = map[change.Namespace]bool{}
	}
	for _, namespace := range sortedNames(refusals) {
		c, cause := collections[namespace], refusals[namespace]
		if c == nil { // it has been dropped, and will be added and refused again
			continue
		}
		// The topic's limit may have been lowered. With the new one we find the very record.
		if errors.Is(cause, sink.ErrTooLarge) && !a.resized[namespace] || c.Parked() {
			a.resized[namespace] = true
			continue
		}
		refusal := parkFor(checkpoint.Refused, fmt.Errorf("the records of %s are refused: %w; fix that and restart", namespace, cause))
		if err := parker.parkOn(c, refusal, checkpoint.Park{}); err != nil {
			return err
		}
	}
	return nil
}
