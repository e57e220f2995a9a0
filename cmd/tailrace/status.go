package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tailrace/checkpoint"
	"tailrace/internal/admin"
	"tailrace/internal/config"
)

func init() { commands = append(commands, newStatus) }

func newStatus() *cobra.Command {
	var printer statusPrinter
	var all bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show whether events flow, and how far behind they are",
		Long: `Show each collection's state, owner, rate, lag, oplog headroom and snapshot
progress, and why it is held up. It reads Kafka alone, so it also works while
the bridge is down.

With TAILRACE_APPLY_URI it shows tailrace apply, from the target.`,
		Example: `  tailrace status --watch --config tailrace.yaml
  TAILRACE_KAFKA_BROKERS=kafka:9092 tailrace status --all`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			printer.out = command.OutOrStdout()
			if all {
				return allStatus(command.Context(), printer.show)
			}
			if applying() {
				return applyStatus(command.Context(), printer.show)
			}
			return bridgeStatus(command.Context(), printer.show)
		},
	}
	command.Flags().BoolVar(&all, "all", false, "show one row for each connector in the checkpoint topic; needs no name")
	command.Flags().BoolVarP(&printer.watch, "watch", "w", false, "show it again every second")
	command.Flags().BoolVar(&printer.json, "json", false, "print JSON, one line each time")
	return command
}

// tabular is the view of one connector, or of all.
type tabular interface {
	WriteTable(out io.Writer, limit int) error
}

// viewReader reads a view from stored state.
type viewReader func(context.Context) (tabular, error)

func bridgeStatus(ctx context.Context, show func(context.Context, viewReader) error) error {
	return withCheckpoints(ctx, func(ctx context.Context, settings config.Config, checkpoints *checkpoint.Admin) error {
		return show(ctx, func(ctx context.Context) (tabular, error) {
			asked := time.Now() // reading can wait for a dead owner's transaction, which must not age the others' reports
			state, err := checkpoints.Read(ctx)
			return admin.StoredView(settings.Connector.Name, state, asked), err
		})
	})
}

type statusPrinter struct {
	out         io.Writer
	watch, json bool
}

func (p statusPrinter) show(ctx context.Context, read viewReader) error {
	for ticks := time.Tick(time.Second); ; {
		// What a watch has on the screen must not pass for the present.
		slow := time.AfterFunc(3*time.Second, func() {
			fmt.Fprintln(os.Stderr, "Waiting for the stored state: a server does not answer, or a dead owner's transaction is open. Anything shown above is out of date.")
		})
		view, err := read(ctx)
		slow.Stop()
		if err == nil {
			err = p.print(view)
		}
		if p.watch && errors.Is(context.Cause(ctx), context.Canceled) { // an interrupt is how a watch ends
			return nil
		}
		if err != nil || !p.watch {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func (p statusPrinter) print(view tabular) error {
	if p.json {
		return json.NewEncoder(p.out).Encode(view)
	}
	var frame bytes.Buffer // written whole, so that the screen does not flicker
	var limit int
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); p.watch && err == nil {
		const home, forNotes = "\x1b[H\x1b[2J", 12
		frame.WriteString(home)
		limit = max(5, height-forNotes)
	} else if p.watch {
		frame.WriteString("\n" + time.Now().UTC().Format(time.RFC3339) + "\n")
	}
	if err := view.WriteTable(&frame, limit); err != nil {
		return err
	}
	_, err := frame.WriteTo(p.out)
	return err
}
