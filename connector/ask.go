package connector

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/sink"
)

// Ask stores requests for the workers that they concern, and returns their ids.
// A request leaves State.Requests when its worker has taken it on.
func (c *Checkpoints) Ask(ctx context.Context, requests ...checkpoint.Request) (ids []string, err error) {
	changes := checkpoint.NewChanges()
	for _, request := range requests {
		id := rand.Text()
		request.Time, request.By = time.Now().UTC(), Instance()
		changes.Requests[id], ids = &request, append(ids, id)
	}
	return ids, c.signal(ctx, changes)
}

// Control has every instance run, pause or halt, until told otherwise.
func (c *Checkpoints) Control(ctx context.Context, activity checkpoint.Activity) error {
	return c.signal(ctx, checkpoint.Changes{Control: &checkpoint.Control{Activity: activity}})
}

func (c *Checkpoints) signal(ctx context.Context, changes checkpoint.Changes) error {
	// Callers that shared an id would keep taking it from each other.
	for role := "request/" + rand.Text(); ; {
		producer, err := c.producer(ctx, role)
		if err == nil {
			err = checkpoint.Commit(ctx, producer, c.Records(changes))
		}
		if !errors.Is(err, sink.ErrFenced) && !errors.Is(err, sink.ErrAborted) {
			return err
		}
	}
}

// Instance names this process for people.
func Instance() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// Skip asks for the event at which a collection is parked to be passed.
func (c *Checkpoints) Skip(ctx context.Context, namespace change.Namespace) error {
	record, err := c.Watched(ctx, namespace)
	switch park := record.Parked; {
	case err != nil:
	case park == nil:
		err = fmt.Errorf("%s is not parked, so there is nothing to skip", namespace)
	case park.Event == "" && park.Row == nil:
		err = fmt.Errorf("%s is not parked at one event, so a skip would not help: %s", namespace, park.Message)
	default:
		_, err = c.Ask(ctx, checkpoint.Request{Kind: checkpoint.Skip, Namespace: namespace, Park: park})
	}
	return err
}

// Snapshot asks for a new copy of a collection, and returns the request's id.
func (c *Checkpoints) Snapshot(ctx context.Context, namespace change.Namespace) (string, error) {
	record, err := c.Watched(ctx, namespace)
	if err == nil && record.Parked != nil {
		err = fmt.Errorf("%s is parked: %s", namespace, record.Parked.Message)
	}
	if err != nil {
		return "", err
	}
	ids, err := c.Ask(ctx, checkpoint.Request{Kind: checkpoint.Snapshot, Namespace: namespace})
	return ids[0], err
}

// Watched returns the record of a collection that a worker follows. It is empty
// for one that matches a pattern and has had no event.
func (c *Checkpoints) Watched(ctx context.Context, namespace change.Namespace) (checkpoint.Collection, error) {
	state, err := c.Read(ctx)
	record := state.Collections[namespace]
	if err != nil || record.Worker != "" || oldest(state, func(w checkpoint.Worker) bool { return w.Selector.Match(namespace) }) != "" {
		return record, err
	}
	return record, fmt.Errorf("the bridge %s does not watch %s", c.settings.Name, namespace)
}

// Await returns once a request has been taken on and the collection has no copy or purge left to do.
func (c *Checkpoints) Await(ctx context.Context, namespace change.Namespace, request string) error {
	for ; ; sleep(ctx, commitInterval/10) {
		state, err := c.Load(ctx)
		record := state.Collections[namespace]
		_, waiting := state.Requests[request]
		switch {
		case err != nil:
			return err
		case record.Parked != nil:
			return fmt.Errorf("%s is parked: %s", namespace, record.Parked.Message)
		case !waiting && record.Copy == nil && record.Purge == nil:
			return nil
		}
	}
}
