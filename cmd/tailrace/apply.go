package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"tailrace/internal/admin"
	"tailrace/internal/apply"
	"tailrace/internal/config"
	"tailrace/internal/mongodb"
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
	settings, err := load(config.Config.ForApply)
	if err != nil {
		return err
	}
	to, err := connectTarget(settings)
	if err != nil {
		return err
	}
	defer to.Close()
	var from *mongodb.Client
	if settings.Mongo != (mongodb.Settings{}) {
		from, err = connectMongo(settings)
		if err != nil {
			return err
		}
		defer from.Close()
	}
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()

	applier := apply.New(settings.Apply, settings.Connector, kafka, to, from, slog.Default())
	ctx, done := context.WithCancel(ctx)
	defer done()
	go showProgress(ctx, "applying", func() (done, total int64) {
		for _, report := range applier.Status().Local {
			done += report.Done
			total += report.Total
		}
		return done, total
	})
	if finish { // it serves nothing, so that it can run beside an instance with the same settings
		return applier.Finish(ctx)
	}
	server := admin.New(settings.Admin, buildVersion(), func() admin.View { return admin.LiveApplyView(settings.Connector, applier.Status(), time.Now()) })
	applier.Acknowledged = server.Acknowledged
	stop, err := server.Start(ctx)
	if err != nil {
		return err
	}
	defer stop()
	return applier.Run(ctx)
}
