package main

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tailrace/internal/admin"
	"tailrace/internal/apply"
	"tailrace/internal/broker"
	"tailrace/internal/config"
	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

func init() { commands = append(commands, newApply) }

func newApply() *cobra.Command {
	var finish bool
	command := &cobra.Command{
		Use:   "apply",
		Short: "Write topics into another MongoDB",
		Long: `Keep the collections of another cluster equal to those that a bridge publishes
with TAILRACE_ENCODING=bson or canonical. The least that runs is:

  TAILRACE_NAME=shop TAILRACE_APPLY_TOPICS='shop.*' TAILRACE_APPLY_URI=mongodb://target tailrace apply

SIGHUP, or a change to the file that --config names, reloads the settings.

It exits 0 after SIGTERM or a finish, 2 for bad settings, and 1 when a finish
fails or every topic is named and refused. docs/sync.md has the cut-over steps.`,
		Example: `  tailrace apply --config tailrace.yaml
  tailrace apply --finish --config tailrace.yaml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return runApply(command.Context(), finish) },
	}
	command.Flags().BoolVar(&finish, "finish", false, "catch up, build the unique and TTL indexes that were held back, and exit")
	return command
}

// applying reports whether the settings name a target. A fault in them is left to the command.
func applying() bool {
	settings, _ := load(func(config.Config) error { return nil })
	return settings.Apply.Set()
}

func connectTarget(settings config.Config) (*mongodb.Client, error) {
	return settings.Apply.Connect("tailrace-apply-" + settings.Connector.Name)
}

func runApply(ctx context.Context, finish bool) error {
	first, err := load(config.Config.ForApply)
	if err != nil {
		return err
	}
	kafka, err := connectKafka(first)
	if err != nil {
		return err
	}
	defer kafka.Close()
	if finish { // it serves nothing, so that it can run beside an instance with the same settings
		applier, err := newApplier(first, kafka)
		if err != nil {
			return err
		}
		defer applier.Close()
		return applier.withProgress(ctx, applier.Finish)
	}

	var process supervise.Process
	var server *admin.Server
	runner, err := newRunner(&process, func(settings config.Config) (*runningApplier, error) {
		applier, err := newApplier(settings, kafka)
		if err == nil {
			applier.Process = &process
			applier.Acknowledged = func(latency time.Duration) { server.Acknowledged(latency) }
		}
		return applier, err
	})
	if err != nil {
		return err
	}
	server = admin.New(first.Admin, buildVersion(), func() admin.View {
		current := runner.Current()
		return admin.LiveApplyView(current.Settings.Connector, current.Service.Status(), time.Now())
	})
	stop, err := server.Start(ctx)
	if err != nil {
		return err
	}
	defer stop()
	return runVersions(ctx, runner, func(settings config.Config) slog.Attr {
		return slog.String("topics", strings.Join(settings.Apply.Topics, ","))
	})
}

// runningApplier is apply under one version of the settings.
type runningApplier struct {
	*apply.Applier
	to, from *mongodb.Client // from may be nil
}

func newApplier(settings config.Config, kafka *broker.Client) (_ *runningApplier, err error) {
	if err := settings.ForApply(); err != nil {
		return nil, err
	}
	a := new(runningApplier)
	a.to, err = connectTarget(settings)
	if err != nil {
		return nil, err
	}
	if settings.Mongo != (mongodb.Settings{}) {
		a.from, err = connectMongo(settings)
		if err != nil {
			a.to.Close()
			return nil, err
		}
	}
	a.Applier = apply.New(settings.Apply, settings.Connector, kafka, a.to, a.from, newLogger(settings.Log))
	return a, nil
}

func (a *runningApplier) Run(ctx context.Context) error { return a.withProgress(ctx, a.Applier.Run) }

func (a *runningApplier) withProgress(ctx context.Context, work func(context.Context) error) error {
	ctx, done := context.WithCancel(ctx)
	defer done()
	go showProgress(ctx, "applying", func() (done, total int64) {
		for _, report := range a.Status().Local {
			done += report.Done
			total += report.Total
		}
		return done, total
	})
	return work(ctx)
}

func (a *runningApplier) Close() {
	a.to.Close()
	if a.from != nil {
		a.from.Close()
	}
}
