package connector

import (
	"context"
	"log/slog"

	"tailrace/checkpoint"
	"tailrace/connector/capture"
	"tailrace/connector/publish"
	"tailrace/internal/group"
	"tailrace/internal/supervise"
)

// Output is where records and checkpoints go: Kafka, or the screen for a preview.
type Output interface {
	capture.Topics
	capture.Checkpoints
	capture.Registry

	// Prepare, Follow and Load are those of checkpoint.Store, and HandOver that of checkpoint.Admin.
	Prepare(ctx context.Context) error
	Follow(ctx context.Context)
	Load(ctx context.Context) (checkpoint.State, error)
	HandOver(ctx context.Context, edit func(checkpoint.State) (checkpoint.Changes, error)) error

	// Join returns this instance's part in the group that spreads the workers.
	Join(member group.Member, log *slog.Logger) (supervise.Group, error)
	// Producer takes over a worker's transactional id.
	Producer(ctx context.Context, worker string) (Producer, error)
	// DryRun reports whether nothing is stored, so that no operator could restart what is parked.
	DryRun() bool
}

// Producer is a worker's hold on its transactional id.
type Producer interface {
	publish.Producer
	// FenceIfExhausted shuts earlier owners out of the worker's topics if the id is at
	// its last epoch, since writes under the producer id that follows fence nobody.
	FenceIfExhausted(ctx context.Context, state checkpoint.State) error
}
