package main

import (
	"context"
	"slices"
	"tailrace/internal/admin"
	"tailrace/internal/apply"
	"tailrace/internal/config"
	"time"
)

// applyStatus reads the target alone, so it also works while apply is down.
func applyStatus(ctx context.Context, show func(context.Context, viewReader) error) error {
	settings, err := load(func(c config.Config) error { return c.Connector.Validate() })
	if err != nil {
		return err
	}
	to, err := connectTarget(settings)
	if err != nil {
		return err
	}
	defer to.Close()
	return show(ctx, func(ctx context.Context) (tabular, error) {
		reports, err := apply.Reports(ctx, to, settings.Connector.Name)
		if topics := settings.Apply.Topics; len(topics) > 0 {
			reports = slices.DeleteFunc(reports, func(r apply.Report) bool { return !topics.Match(r.Topic) })
		}
		return admin.ApplyView(settings.Connector.Name, apply.Status{Stored: reports}, time.Now()), err
	})
}
