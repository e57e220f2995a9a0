package main

import (
	"cmp"
	"context"
	"time"

	"tailrace/connector"
	"tailrace/internal/admin"
	"tailrace/internal/config"
)

// allStatus shows every connector in the checkpoint topic.
func allStatus(ctx context.Context, show func(context.Context, viewReader) error) error {
	settings, err := load(func(config.Config) error { return nil })
	if err != nil {
		return err
	}
	settings.Connector.Name = cmp.Or(settings.Connector.Name, "status") // for the client id alone
	if err := settings.ForCheckpoints(); err != nil {
		return err
	}
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()
	checkpoints := connector.NewCheckpoints(settings.Connector, kafka)
	return withRetryTimeout(ctx, func(ctx context.Context) error {
		return show(ctx, func(ctx context.Context) (tabular, error) {
			asked := time.Now()
			states, err := checkpoints.ReadAll(ctx)
			return admin.StoredOverview(states, asked), err
		})
	})
}
