package mongodb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/event"
)

var (
	// ErrElection ends a request that began under an earlier primary.
	ErrElection = errors.New("another member became primary")
	// ErrSilent ends a request that has had no answer in time.
	ErrSilent = errors.New("MongoDB does not answer")
)

// terms divides time at each change in the cluster after which requests must
// choose their member again. A cursor stays on its member whatever role that
// takes, and a request to a member that has vanished hangs.
//
// The driver's heartbeats have connections of their own, so a member that is
// only slow with a request does not end a term.
type terms struct {
	readsSecondaries bool

	mu      sync.Mutex
	primary string
	term    context.Context
	endTerm context.CancelCauseFunc
}

func newTerms(readsSecondaries bool) *terms {
	t := &terms{readsSecondaries: readsSecondaries}
	t.term, t.endTerm = context.WithCancelCause(context.Background())
	return t
}

func (t *terms) current() context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.term
}

// end begins the next term.
func (t *terms) end(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endTerm(cause)
	t.term, t.endTerm = context.WithCancelCause(context.Background())
}

func (t *terms) memberChanged(changed *event.ServerDescriptionChangedEvent) {
	was, is := changed.PreviousDescription.Kind, changed.NewDescription.Kind
	inUse := was == "RSPrimary" || was == "Mongos" || was == "RSSecondary" && t.readsSecondaries
	switch {
	case is == "Unknown" && inUse:
		t.end(fmt.Errorf("the MongoDB server at %s has stopped answering", changed.Address))
	case is == "RSPrimary":
		address := changed.Address.String()
		previous := t.swapPrimary(address)
		if previous != "" && previous != address {
			t.end(ErrElection)
		}
	}
}

func (t *terms) swapPrimary(address string) (previous string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	previous = t.primary
	t.primary = address
	return previous
}

// Request runs call until it returns, the term ends or the timeout passes. It
// cancels rather than sets a deadline, under which the driver would retry unseen.
func Request(ctx, term context.Context, timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(term, func() { cancel(context.Cause(term)) })()
	defer time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%w within %s", ErrSilent, timeout)) }).Stop()
	err := call(ctx)
	// A refused login ends the term too, and says more than that does.
	if err != nil && ctx.Err() != nil && Code(err) == 0 {
		return context.Cause(ctx)
	}
	return err
}
