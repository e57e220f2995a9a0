// Command tailrace carries MongoDB change streams into Kafka.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tailrace/internal/config"
	"tailrace/internal/setting"
)

// version is set by the release build.
var version string

// commands holds the constructor of each command, added by its file.
var commands []func() *cobra.Command

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the drain
	slog.SetDefault(newLogger(config.LogSettings{}))
	os.Exit(report(newRoot().ExecuteContextC(ctx)))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tailrace",
		Short: "Carry MongoDB change streams into Kafka",
		Long: `Tailrace carries MongoDB change streams into Kafka. Settings come from a YAML
file and from variables, which override it. "tailrace help settings" lists them.

The first example is the least that runs, with both servers on this host.`,
		Example: `  TAILRACE_NAME=shop TAILRACE_WATCH=shop.orders,shop.users tailrace run
  tailrace run --config tailrace.yaml`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		// Cobra has checked the command line by now, so later errors are not about usage.
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("config") && strings.TrimSpace(configFlag) == "" {
				return errors.New("--config is empty: give the path of a YAML file")
			}
			started = true
			return nil
		},
	}
	root.PersistentFlags().StringVarP(&configFlag, "config", "c", "", "read settings from this YAML `FILE` (default $TAILRACE_CONFIG)")
	root.SetOut(os.Stdout)
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

var started bool

// errReported is returned by a command that has printed why it fails.
var errReported = errors.New("failed")

// errBadSettings is errReported for a fault in the settings.
var errBadSettings = errors.New("bad settings")

// report prints an error and returns the exit status.
func report(command *cobra.Command, err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	case errors.Is(err, errBadSettings):
		return 2
	case !started:
		fmt.Fprint(os.Stderr, explainUsage(command, err))
		return 2
	case setting.IsError(err):
		values, _ := givenValues()
		fmt.Fprintln(os.Stderr, "tailrace:", values.Locate(err))
		return 2
	}
	slog.Error(err.Error())
	return 1
}

func onTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

func newLogger(settings config.LogSettings) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.Level}
	if settings.Format == config.LogText || settings.Format != config.LogJSON && onTerminal() {
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
