package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"tailrace/connector"
	"tailrace/internal/admin"
	"tailrace/internal/config"
	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

func init() { commands = append(commands, newRun) }

func newRun() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the bridge",
		Long: `Run the bridge until SIGTERM, which drains it and stores its position. SIGHUP,
or a change to the file that --config names, reloads the settings.

It exits 0 after SIGTERM or a finished only-snapshot, 2 for bad settings, and 1
when the checkpoints cannot be used or an only-snapshot is parked. A bridge that
streams stays up while it is parked, and is not ready.`,
		Example: `  tailrace run --config tailrace.yaml`,
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return run(command.Context()) },
	}
}

func run(ctx context.Context) error {
	first, err := load(config.Config.ForRun)
	if err != nil {
		return err
	}
	kafka, err := connectKafka(first)
	if err != nil {
		return err
	}
	defer kafka.Close()
	checkpoints := connector.NewCheckpoints(first.Connector, kafka)

	var process supervise.Process
	var server *admin.Server
	runner, err := newRunner(&process, func(settings config.Config) (*runningBridge, error) {
		if err := settings.ForRun(); err != nil {
			return nil, err
		}
		mongo, err := connectMongo(settings) // one of its own, since a client keeps what its checks learn of the cluster
		if err != nil {
			return nil, err
		}
		output := connector.Kafka(kafka, checkpoints.WithCodec(settings.Connector.Compression))
		bridge := connector.New(settings.Connector, connector.MongoDB(mongo), output, newLogger(settings.Log))
		bridge.Process = &process
		bridge.Acknowledged = func(latency time.Duration) { server.Acknowledged(latency) }
		return &runningBridge{bridge, settings, mongo}, nil
	})
	if err != nil {
		return err
	}
	server = admin.New(first.Admin, buildVersion(), func() admin.View {
		state, _ := checkpoints.Latest() // an unreadable record ends the bridge, with its cause
		current := runner.Current()
		return admin.LiveView(current.Settings.Connector, state, current.Service.Status(), time.Now())
	})
	server.AddConnect(checkpoints, kafka, func() map[string]string { return runner.Current().Values.Shown() })
	stop, err := server.Start(ctx)
	if err != nil {
		return err
	}
	defer stop()
	return runVersions(ctx, runner, func(settings config.Config) slog.Attr { return slog.String("watch", settings.Connector.Watch.String()) })
}

// runningBridge is the bridge under one version of the settings.
type runningBridge struct {
	*connector.Connector
	settings config.Config
	mongo    *mongodb.Client
}

func (b *runningBridge) Run(ctx context.Context) error {
	ctx, done := context.WithCancel(ctx)
	defer done()
	go logWarnings(ctx, b.settings)
	go showProgress(ctx, "copying", func() (rows, total int64) { return snapshotProgress(b.Status()) })
	return b.Connector.Run(ctx)
}

func (b *runningBridge) Close() { b.mongo.Close() }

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
