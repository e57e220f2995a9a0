package main

import (
	"context"
	"log/slog"
	"time"

	"tailrace/internal/config"
	"tailrace/internal/doctor"
	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

// logWarnings logs, once MongoDB answers, what doctor would say of mistyped
// names, masks and pipelines. The bridge reports a failure to reach MongoDB itself.
func logWarnings(ctx context.Context, settings config.Config) {
	mongo, err := mongodb.Connect(settings.Mongo, "tailrace-doctor-"+settings.Connector.Name)
	if err != nil {
		return
	}
	defer mongo.Close()
	for ctx.Err() == nil {
		warnings, err := doctor.Warnings(ctx, settings.Connector, mongo)
		for _, warning := range warnings {
			slog.Warn("check the settings", "finding", warning.Message, "remedy", warning.Remedy)
		}
		if err == nil {
			return
		}
		supervise.Sleep(ctx, 5*time.Second)
	}
}
