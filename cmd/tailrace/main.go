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
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tailrace/internal/setting"
)

// version is set by the release build.
var version string

// commands holds the constructor of each command, added by its file.
var commands []func() *cobra.Command

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the drain
	slog.SetDefault(newLogger())
	os.Exit(report(newRoot().ExecuteContext(ctx)))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tailrace",
		Short: "Carry MongoDB change streams into Kafka",
		Long: `Tailrace carries MongoDB change streams into Kafka. Settings come from the
environment; docs/settings.md lists them all. The least that runs is:

  TAILRACE_NAME=shop TAILRACE_WATCH=shop.orders,shop.users tailrace run

with TAILRACE_MONGO_URI and TAILRACE_KAFKA_BROKERS unless both are on this host.`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		// Cobra has checked the command line by now, so later errors are not about usage.
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.SetOut(os.Stdout)
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

var started bool

// errReported is returned by a command that has printed why it fails.
var errReported = errors.New("failed")

// report prints an error and returns the exit status.
func report(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	case setting.IsError(err) || !started:
		fmt.Fprintln(os.Stderr, "tailrace:", err)
		return 2
	}
	slog.Error(err.Error())
	return 1
}

func onTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

func newLogger() *slog.Logger {
	if onTerminal() {
		return slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, nil))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
