package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"tailrace/checkpoint"
	"tailrace/internal/admin"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

func init() { commands = append(commands, newCheckpoints) }

func newCheckpoints() *cobra.Command {
	command := &cobra.Command{
		Use:     "checkpoints",
		Short:   "Read and move stored positions",
		Long:    "Read and move the positions stored under TAILRACE_NAME. These commands need only Kafka.",
		Example: `  tailrace checkpoints list --config tailrace.yaml`,
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newList(), newReset(), newSkip(), newAdopt(), newExport(), newImport())
	return command
}

// namespaces checks that every argument is database.collection.
func namespaces(_ *cobra.Command, arguments []string) error {
	_, err := parseNamespaces(arguments)
	return err
}

func parseNamespaces(arguments []string) (names []change.Namespace, err error) {
	for _, argument := range arguments {
		name, err := change.ParseNamespace(argument)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func newList() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "Show where each collection would resume",
		Example: `  tailrace checkpoints list --config tailrace.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withCheckpoints(command.Context(), func(ctx context.Context, settings config.Config, checkpoints *checkpoint.Admin) error {
				asked := time.Now()
				state, err := checkpoints.Read(ctx)
				if err == nil && len(state.Workers)+len(state.Collections) == 0 {
					command.Printf("No checkpoint is stored under the name %s.\n", settings.Connector.Name)
					return nil
				}
				return errors.Join(list(command.OutOrStdout(), state, asked), err)
			})
		},
	}
}

func list(out io.Writer, state checkpoint.State, now time.Time) error {
	workers := map[string]admin.State{}
	for _, worker := range admin.StoredView("", state, now).Workers {
		workers[worker.Name] = worker.State
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name, worker, condition string, position change.Position) {
		when := "-"
		if position != "" {
			when = position.Clock().Format(time.RFC3339)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", admin.Printable(name), admin.Printable(cmp.Or(worker, "-")), listedState(condition, workers[worker]), when, position)
	}
	if state.Workers != nil {
		fmt.Fprintln(table, "COLLECTION\tWORKER\tSTATE\tTIME\tPOSITION")
	}
	var notes []string
	for _, namespace := range slices.SortedFunc(maps.Keys(state.Collections), change.Namespace.Compare) {
		record := state.Collections[namespace]
		row(namespace.String(), record.Worker, record.Condition(), state.Position(namespace))
		if record.Parked != nil {
			notes = append(notes, fmt.Sprintf("%s is parked: %s", namespace, record.Parked.Message))
		}
		if record.Advice != "" {
			notes = append(notes, record.Advice)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(state.Workers)) {
		if worker := state.Workers[name]; worker.Selector.Include.Open() || len(state.Collections) == 0 {
			row("(others)", name, "streaming", worker.Position)
		}
	}
	for _, note := range notes {
		fmt.Fprintf(table, "\n%s\n", admin.Printable(note))
	}
	return table.Flush()
}

// listedState returns a collection's condition, unless that holds only while its worker runs, and the worker does not.
func listedState(condition string, worker admin.State) string {
	switch {
	case condition == string(admin.Parked) || worker == "":
		return condition
	case worker == admin.Down:
		return string(admin.Stopped)
	case worker == admin.Stopped || worker == admin.Paused || worker == admin.Finished || worker == admin.Stalled:
		return string(worker)
	}
	return condition
}

func newReset() *cobra.Command {
	return &cobra.Command{
		Use:   "reset [NAMESPACE...]",
		Short: "Give up the positions of some collections, or of all",
		Long: `Give up the positions of some collections, or of all. The next run treats them
as new: it starts at now or TAILRACE_START_AT, and takes a snapshot unless
TAILRACE_SNAPSHOT is never. The bridge must be stopped.`,
		Example: `  tailrace checkpoints reset shop.orders --config tailrace.yaml`,
		Args:    namespaces,
		RunE: func(command *cobra.Command, arguments []string) error {
			return withCheckpoints(command.Context(), func(ctx context.Context, _ config.Config, checkpoints *checkpoint.Admin) error {
				names, _ := parseNamespaces(arguments)
				if err := checkpoints.Reset(ctx, names); err != nil {
					return err
				}
				command.Println("Reset. The next run starts these collections afresh.")
				return nil
			})
		},
	}
}

func newSkip() *cobra.Command {
	return &cobra.Command{
		Use:     "skip NAMESPACE",
		Short:   "Pass the one event at which a collection is parked",
		Long:    "Pass the one event or row at which a collection is parked. It is never published.\nA running bridge goes on at once, and a stopped one at its next start.",
		Example: `  tailrace checkpoints skip shop.orders --config tailrace.yaml`,
		Args:    cobra.MatchAll(cobra.ExactArgs(1), namespaces),
		RunE: func(command *cobra.Command, arguments []string) error {
			return withCheckpoints(command.Context(), func(ctx context.Context, _ config.Config, checkpoints *checkpoint.Admin) error {
				name, _ := change.ParseNamespace(arguments[0])
				if err := checkpoints.Skip(ctx, name); err != nil {
					return err
				}
				command.Printf("%s will pass that event.\n", name)
				return nil
			})
		},
	}
}
