package connector

import (
	"context"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/supervise"
)

// ownership is this instance's hold on one worker: the epoch of its
// transactional id, and a stored state that is laid out for our plan.
type ownership struct {
	plan   *plan.Plan
	unit   *plan.Unit
	source Source
	output Output
	group  supervise.Group

	producer Producer // nil unless we hold the worker's epoch
	inDoubt  bool     // the group must confirm the worker before we take an epoch again
}

// claim takes an epoch, and then returns the state.
func (o *ownership) claim(ctx context.Context) (checkpoint.State, error) {
	for {
		if err := o.takeEpoch(ctx); err != nil {
			return checkpoint.State{}, err
		}
		state, err := o.output.Load(ctx)
		if err != nil {
			return state, err
		}
		if o.isPlanned(state) {
			return state, o.accept(ctx, state)
		}
		o.producer = nil // the handover takes every worker's id
		if err := o.awaitPlan(ctx); err != nil {
			o.doubt()
			return state, err
		}
	}
}

func (o *ownership) accept(ctx context.Context, state checkpoint.State) error {
	if _, found := state.Workers[o.unit.Name]; !found {
		return checkpoint.MissingPosition("worker " + o.unit.Name)
	}
	return o.producer.FenceIfExhausted(ctx, state)
}

// doubt notes that another instance may have taken the worker.
func (o *ownership) doubt() { o.inDoubt = true }

// lose notes that another producer has taken the worker's transactional id.
func (o *ownership) lose() {
	o.producer = nil
	o.doubt()
}

func (o *ownership) takeEpoch(ctx context.Context) (err error) {
	if o.inDoubt {
		// Without the group's word we would steal the id back from a successor, or abort its transaction.
		if err := o.group.Confirm(ctx, o.unit.Name); err != nil {
			return err
		}
		o.inDoubt = false
	}
	if o.producer != nil {
		return o.producer.Renew(ctx)
	}
	o.producer, err = o.output.Producer(ctx, o.unit.Name)
	return err
}

func (o *ownership) isPlanned(state checkpoint.State) bool {
	return o.plan.IsStored(state.Plan)
}

// awaitPlan has the owner of the first worker do the handover, and the others wait for it.
func (o *ownership) awaitPlan(ctx context.Context) error {
	if o.plan.IsFirst(o.unit) {
		// The plan in its place may be that of an instance which has replaced us.
		if err := o.group.Confirm(ctx, o.unit.Name); err != nil {
			return err
		}
		return handOver(ctx, o.plan, o.source, o.output)
	}
	for ; ctx.Err() == nil; supervise.Sleep(ctx, 25*time.Millisecond) {
		if state, err := o.output.Latest(); err != nil || o.isPlanned(state) {
			return err
		}
	}
	return ctx.Err()
}

// guardPlan ends the first worker's session when the stored plan is no longer ours.
// Whoever began that handover may die before it fences this worker, and those
// that it did fence wait for this one to do the handover again.
func (o *ownership) guardPlan(ctx context.Context, endSession func()) {
	for ; ctx.Err() == nil && o.plan.IsFirst(o.unit); supervise.Sleep(ctx, checkpoint.Interval) {
		if state, err := o.output.Latest(); err == nil && !o.isPlanned(state) {
			endSession()
		}
	}
}
