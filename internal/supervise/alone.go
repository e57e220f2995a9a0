package supervise

import (
	"context"
	"sync"

	"tailrace/internal/group"
)

// Alone is the Group of an instance that shares these units with no other.
type Alone []string

// Run calls work for each unit at once, and returns when all have returned.
func (a Alone) Run(ctx context.Context, work func(ctx context.Context, unit string)) error {
	var units sync.WaitGroup
	for _, unit := range a {
		units.Go(func() { work(ctx, unit) })
	}
	units.Wait()
	return nil
}

// Confirm has nobody to ask.
func (Alone) Confirm(ctx context.Context, _ string) error { return ctx.Err() }

// Status reports every unit as held.
func (a Alone) Status() group.Status { return group.Status{Joined: true, Held: a} }
