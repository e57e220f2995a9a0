package capture

import (
	"errors"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/sink"
)

// The pause before parked collections are tried again doubles from the shortest to the longest.
const shortestPause, longestPause = 5 * time.Second, 2 * time.Minute

// fixedElsewhere has the reasons whose remedy can lie outside the settings: in an
// ACL, a topic's limit, a document, a validator or the schema registry.
var fixedElsewhere = []checkpoint.Reason{checkpoint.Oversize, checkpoint.Refused, checkpoint.BadTopic,
	checkpoint.DuplicateID, checkpoint.Unreadable, checkpoint.Unencodable}

// Attempts is all that a worker remembers from one session to the next: what it
// has tried for the collections that fail. The zero value is that of a new owner.
type Attempts struct {
	// parked has the collections that this owner has found to be parked. A session tries any other again.
	parked   map[change.Namespace]bool
	retry    func(*collection) bool    // which of them the next session tries all the same, or nil
	pause    time.Duration             // between the last two tries; 0 while nothing is parked
	next     time.Time                 // when to try again, or zero
	refusals publish.Refusals          // found after the records were encoded
	resized  map[change.Namespace]bool // has had its one new try with the topic's present size limit
}

// Refused takes the error with which a publisher ended. The next session parks those collections.
func (a *Attempts) Refused(refusals publish.Refusals) { a.refusals = refusals }

// endSession notes which collections a session leaves parked.
func (a *Attempts) endSession(collections collections) {
	if a.parked == nil {
		a.parked = map[change.Namespace]bool{}
	}
	for namespace, c := range collections {
		a.parked[namespace] = c.Parked() && (a.retry == nil || !a.retry(c))
	}
	a.retry = nil
}

// mayRetry reports whether a session that finds a collection parked tries it again.
func (a *Attempts) mayRetry(namespace change.Namespace) bool { return !a.parked[namespace] }

// retryAll has the next session try every parked collection again.
func (a *Attempts) retryAll() { a.retry = (*collection).Parked }

// retryIfDue has the next session try the collections again whose cause may have
// been fixed meanwhile, if it is time for that, and reports whether it is.
func (a *Attempts) retryIfDue(collections collections) bool {
	flowing, waiting := true, false
	for _, c := range collections {
		flowing = flowing && c.Flowing()
		waiting = waiting || mayBeFixed(c)
	}
	switch {
	case flowing:
		a.pause = 0
		a.next = time.Time{}
	case !waiting:
	case a.next.IsZero():
		a.pause = min(max(2*a.pause, shortestPause), longestPause)
		a.next = time.Now().Add(a.pause)
	case time.Now().After(a.next):
		a.next = time.Time{}
		a.retry = mayBeFixed
		return true
	}
	return false
}

func mayBeFixed(c *collection) bool {
	return c.Parked() && slices.Contains(fixedElsewhere, c.Record().Parked.Reason)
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
		if err := parker.parkOn(c, refused(c, cause), checkpoint.Park{}); err != nil {
			return err
		}
	}
	return nil
}
