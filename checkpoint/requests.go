package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

// Ask stores requests for the workers that they concern, and returns their ids.
// A request leaves State.Requests when its worker has taken it on.
func (a *Admin) Ask(ctx context.Context, requests ...Request) (ids []string, err error) {
	changes := NewChanges()
	for _, request := range requests {
		id := rand.Text()
		request.Time = time.Now().UTC()
		request.By = supervise.Name()
		changes.Requests[id] = &request
		ids = append(ids, id)
	}
	return ids, a.store(ctx, changes)
}

// Control has every instance run, pause or halt, until told otherwise.
func (a *Admin) Control(ctx context.Context, activity Activity) error {
	return a.store(ctx, Changes{Control: &Control{Activity: activity}})
}

func (a *Admin) store(ctx context.Context, changes Changes) error {
	// Callers that shared an id would keep taking it from each other.
	for role := "request/" + rand.Text(); ; {
		producer, err := a.producer(ctx, role)
		if err == nil {
			err = Commit(ctx, producer, a.Records(changes))
		}
		if !errors.Is(err, sink.ErrFenced) && !errors.Is(err, sink.ErrAborted) {
			return err
		}
	}
}

// Skip asks for the event at which a collection is parked to be passed.
func (a *Admin) Skip(ctx context.Context, namespace change.Namespace) error {
	record, err := a.Watched(ctx, namespace)
	switch park := record.Parked; {
	case err != nil:
	case park == nil:
		err = fmt.Errorf("%s is not parked, so there is nothing to skip", namespace)
	case park.Event == "" && park.Row == nil:
		err = fmt.Errorf("%s is not parked at one event, so a skip would not help: %s", namespace, park.Message)
	default:
		_, err = a.Ask(ctx, Request{Kind: Skip, Namespace: namespace, Park: park})
	}
	return err
}

// Snapshot asks for a new snapshot of a collection, or of the documents that match
// a query in BSON if there is one, and returns the request's id.
func (a *Admin) Snapshot(ctx context.Context, namespace change.Namespace, filter []byte) (string, error) {
	record, err := a.Watched(ctx, namespace)
	if err == nil && record.Parked != nil {
		err = fmt.Errorf("%s is parked: %s", namespace, record.Parked.Message)
	}
	if err != nil {
		return "", err
	}
	request := Request{Kind: Snapshot, Namespace: namespace}
	if len(filter) > 0 {
		request.Copy = &Copy{Filter: filter}
	}
	ids, err := a.Ask(ctx, request)
	return ids[0], err
}

// Watched returns the record of a collection that a worker follows. It is empty
// for one that matches a pattern and has had no event.
func (a *Admin) Watched(ctx context.Context, namespace change.Namespace) (Collection, error) {
	state, err := a.Read(ctx)
	record := state.Collections[namespace]
	if err != nil || record.Worker != "" || state.Oldest(func(w Worker) bool { return w.Selector.Match(namespace) }) != "" {
		return record, err
	}
	return record, fmt.Errorf("the bridge %s does not watch %s", a.connector, namespace)
}

// Await returns once a request has been taken on and the collection has no snapshot or purge left to do.
func (a *Admin) Await(ctx context.Context, namespace change.Namespace, request string) error {
	for ; ; supervise.Sleep(ctx, Interval/10) {
		state, err := a.Load(ctx)
		record := state.Collections[namespace]
		_, waiting := state.Requests[request]
		switch {
		case err != nil:
			return err
		case record.Parked != nil:
			return fmt.Errorf("%s is parked: %s", namespace, record.Parked.Message)
		case !waiting && record.Abandoned != "":
			return errors.New(record.Abandoned)
		case !waiting && record.Copy == nil && record.Purge == nil:
			return nil
		}
	}
}
