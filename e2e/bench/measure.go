package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// drainRate times a backlog from its first record to its last, which leaves start-up out.
func drainRate(ctx context.Context, t *trial) (result, error) {
	if err := t.start(ctx); err != nil {
		return result{}, err
	}
	first, err := t.reach(ctx, 1)
	if err != nil {
		return result{}, err
	}
	last, err := t.reach(ctx, t.backlog.events)
	if err != nil {
		return result{}, err
	}
	events := last.events - first.events
	if events < int64(t.backlog.events)/2 {
		return result{peak: last.PeakRSS, text: "delivered, but too few events to time"}, nil
	}
	return result{
		rate: float64(events) / last.at.Sub(first.at).Seconds(),
		cpu:  (last.CPU - first.CPU) / time.Duration(events),
		peak: last.PeakRSS,
	}, nil
}

// verifyRate times the whole command, start-up included, on a topic that was just copied.
func verifyRate(ctx context.Context, t *trial) (result, error) {
	copied, err := drainRate(ctx, t)
	if err != nil {
		return result{}, err
	}
	t.process = t.command("verify", t.backlog.namespace())
	started, peak := time.Now(), int64(0)
	if err := t.process.Launch(); err != nil {
		return result{}, err
	}
	defer t.process.Kill()
	for ; t.process.Running() && ctx.Err() == nil; time.Sleep(pollInterval) {
		usage, _ := t.process.Usage() // fails once it has exited
		peak = max(peak, usage.PeakRSS)
	}
	rate := float64(t.backlog.events) / time.Since(started).Seconds()
	if state := t.process.State(); !state.Success() {
		return result{}, fmt.Errorf("verify ended with %s", state)
	}
	return result{peak: peak, text: fmt.Sprintf("%s documents a second; their copy ran at %s", whole(rate), whole(copied.rate))}, nil
}

func timeToReady(ctx context.Context, t *trial) (result, error) {
	var took [2]time.Duration
	for i := range took {
		started := time.Now()
		if err := t.startReady(ctx); err != nil {
			return result{}, err
		}
		took[i] = time.Since(started)
		t.stop()
	}
	return result{text: fmt.Sprintf("%.2f s at the first start, %.2f s after a clean stop", took[0].Seconds(), took[1].Seconds())}, nil
}

func (t *trial) startReady(ctx context.Context) error {
	if err := t.start(ctx); err != nil {
		return err
	}
	return t.process.Await(ctx, t.process.Ready)
}

// memoryWhenStalled freezes the broker while the documents are written. The
// peak includes the catching up afterwards.
func memoryWhenStalled(ctx context.Context, t *trial) (result, error) {
	const linger = 5 * time.Second
	if err := t.startReady(ctx); err != nil {
		return result{}, err
	}
	t.kafka.Nodes[0].Pause()
	err := t.backlog.insert(ctx)
	time.Sleep(linger)
	stalled, unreadable := t.process.Usage()
	t.kafka.Nodes[0].Resume()
	if err := errors.Join(err, unreadable); err != nil {
		return result{}, err
	}
	// The broker takes a moment to trust its partitions again.
	if err := t.awaitTopics(ctx); err != nil {
		return result{}, err
	}
	last, err := t.reach(ctx, t.backlog.events)
	return result{peak: last.PeakRSS, text: fmt.Sprintf("%d MB waiting; %s until the broker came back", 2*t.backlog.events, mebibytes(stalled.PeakRSS))}, err
}

// idleCost drains a backlog, so that every collection is known, and then watches the process rest.
func idleCost(ctx context.Context, t *trial) (result, error) {
	const settle, watch = 3 * time.Second, 20 * time.Second
	if _, err := drainRate(ctx, t); err != nil {
		return result{}, err
	}
	time.Sleep(settle)
	before, err := t.sample(ctx)
	if err != nil {
		return result{}, err
	}
	time.Sleep(watch)
	after, err := t.sample(ctx)
	share := (after.CPU - before.CPU).Seconds() / after.at.Sub(before.at).Seconds()
	return result{peak: after.PeakRSS, text: fmt.Sprintf("idle at %.2f%% of a core and %s", 100*share, mebibytes(after.RSS))}, err
}
