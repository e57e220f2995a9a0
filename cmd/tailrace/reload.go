package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"tailrace/internal/config"
	"tailrace/internal/reload"
	"tailrace/internal/supervise"
)

// newRunner returns what runs a service, and reloads it on SIGHUP or a change to the settings file.
func newRunner[S reload.Service](process *supervise.Process, build func(config.Config) (S, error)) (*reload.Runner[S], error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	text, err := givenText()
	if err != nil {
		return nil, err
	}
	return reload.New(reload.Source{Path: configPath(), Text: text, Environment: os.Environ(), Signals: signals}, process, build)
}

// runVersions begins each version of the settings with a log line that has what it reads.
func runVersions[S reload.Service](ctx context.Context, runner *reload.Runner[S], input func(config.Config) slog.Attr) error {
	return runner.Run(ctx, func(version *reload.Version[S]) {
		configureProcess(version.Settings)
		slog.Info("starting", "version", buildVersion(), "name", version.Settings.Connector.Name, input(version.Settings))
		for _, note := range version.Values.Overridden {
			slog.Info(note)
		}
		slog.Debug("settings", "values", version.Values.Shown())
	})
}
