package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tailrace/e2e/stack"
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
		rate:      float64(events) / last.at.Sub(first.at).Seconds(),
		cpu:       (last.CPU - first.CPU) / time.Duration(events),
		mongodCPU: (last.mongodCPU - first.mongodCPU) / time.Duration(events),
		peak:      last.PeakRSS,
	}, nil
}

// verifyRate times the whole command, start-up included, on a topic right after its snapshot.
func verifyRate(ctx context.Context, t *trial) (result, error) {
	copied, err := drainRate(ctx, t)
	if err != nil {
		return result{}, err
	}
	took, peak, err := t.timeCommand(ctx, "verify", t.backlog.namespace())
	rate := float64(t.backlog.events) / took.Seconds()
	return result{peak: peak, text: fmt.Sprintf("%s documents a second; their snapshot ran at %s", whole(rate), whole(copied.rate))}, err
}

// previewRate prints the backlog into a file.
func previewRate(ctx context.Context, t *trial) (result, error) {
	took, peak, err := t.timeCommand(ctx, "preview", "--limit", fmt.Sprint(t.backlog.events))
	return result{peak: peak, text: whole(float64(t.backlog.events)/took.Seconds()) + " records a second"}, err
}

// answerTimes asks a bridge that has drained its backlog what an operator would.
func answerTimes(ctx context.Context, t *trial) (result, error) {
	if _, err := drainRate(ctx, t); err != nil {
		return result{}, err
	}
	var times []string
	for _, path := range []string{"/metrics", "/status.json", "/connectors?expand=status"} {
		started := time.Now()
		if err := stack.Answers(t.url + path)(ctx); err != nil {
			return result{}, err
		}
		times = append(times, fmt.Sprintf("`%s` %d ms", path, time.Since(started).Milliseconds()))
	}
	for _, command := range []string{"status", "checkpoints list", "checkpoints export", "doctor"} {
		took, _, err := t.timeCommand(ctx, strings.Fields(command)...)
		if err != nil {
			return result{}, err
		}
		times = append(times, fmt.Sprintf("`%s` %d ms", command, took.Milliseconds()))
	}
	return result{text: strings.Join(times, ", ")}, nil
}

// timeCommand runs a command to its end, which must be a success.
func (t *trial) timeCommand(ctx context.Context, args ...string) (took time.Duration, peak int64, err error) {
	t.process, _ = t.command(args...)
	started := time.Now()
	if err := t.process.Launch(); err != nil {
		return 0, 0, err
	}
	defer t.process.Kill()
	for ; t.process.Running(); time.Sleep(pollInterval) {
		if ctx.Err() != nil {
			return 0, 0, ctx.Err()
		}
		usage, _ := t.process.Usage() // fails once it has exited
		peak = max(peak, usage.PeakRSS)
	}
	if state := t.process.State(); !state.Success() {
		err = fmt.Errorf("%s ended with %s", args[0], state)
	}
	return time.Since(started), peak, err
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
	err := t.backlog.insert(ctx, t.backlog.events)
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
