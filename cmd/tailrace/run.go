package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"tailrace/connector"
	"tailrace/internal/admin"
)

func init() { commands = append(commands, newRun) }

func newRun() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the bridge",
		Long: `Run the bridge until SIGTERM, which drains it and stores its position.

It exits 0 after SIGTERM or a finished only-snapshot, 2 for bad settings, and 1
when the checkpoints cannot be used or an only-snapshot is parked. A bridge that
streams stays up while it is parked, and is not ready.`,
		Example: `  tailrace run --config tailrace.yaml`,
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return run(command.Context()) },
	}
}

func run(ctx context.Context) error {
	settings, mongo, kafka, err := connectBoth()
	if err != nil {
		return err
	}
	defer mongo.Close()
	defer kafka.Close()

	checkpoints := connector.NewCheckpoints(settings.Connector, kafka)
	bridge := connector.New(settings.Connector, connector.MongoDB(mongo), connector.Kafka(kafka, checkpoints), slog.Default())
	server := admin.New(settings.Admin, buildVersion(), func() admin.View {
		state, _ := checkpoints.Latest() // an unreadable record ends the bridge, with its cause
		return admin.LiveView(settings.Connector, state, bridge.Status(), time.Now())
	})
	values, _ := givenValues()
	server.AddConnect(checkpoints, kafka, values.Shown())
	bridge.Acknowledged = server.Acknowledged
	stop, err := server.Start(ctx)
	if err != nil {
		return err
	}
	defer stop()

	ctx, done := context.WithCancel(ctx)
	defer done()
	go logWarnings(ctx, settings)
	go showProgress(ctx, "copying", func() (rows, total int64) { return snapshotProgress(bridge.Status()) })
	return bridge.Run(ctx)
}

func snapshotProgress(status connector.Status) (rows, total int64) {
	for _, worker := range status.Workers {
		for _, collection := range worker.Collections {
			if snapshot := collection.Stored.Copy; snapshot != nil && collection.Stored.Parked == nil {
				rows += snapshot.Rows
				total += max(snapshot.Rows, snapshot.Total)
			}
		}
	}
	return rows, total
}
