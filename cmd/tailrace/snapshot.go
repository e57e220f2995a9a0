package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/source"
)

func init() { commands = append(commands, newSnapshot) }

func newSnapshot() *cobra.Command {
	var wait bool
	var filter queryFlag
	command := &cobra.Command{
		Use:   "snapshot NAMESPACE",
		Short: "Ask the running bridge for a new snapshot of a collection",
		Long: `Ask the running bridge for a new snapshot of a collection, while its events go on.
A document topic is also rid of keys that name no document. If the bridge is
down, the snapshot begins at its next start.

With --filter, only the documents that match are published again, and no key is removed.`,
		Example: `  tailrace snapshot shop.orders --wait --config tailrace.yaml`,
		Args:    cobra.MatchAll(cobra.ExactArgs(1), namespaces),
		RunE: func(command *cobra.Command, arguments []string) error {
			return withCheckpoints(command.Context(), func(ctx context.Context, _ config.Config, checkpoints *checkpoint.Admin) error {
				name, _ := change.ParseNamespace(arguments[0])
				id, err := checkpoints.Snapshot(ctx, name, []byte(filter.query))
				if err != nil {
					return err
				}
				command.Printf("Asked for a snapshot of %s.\n", name)
				if !wait {
					return nil
				}
				if err = awaitRequest(ctx, checkpoints, name, id); err == nil {
					command.Println("The snapshot is complete.")
				}
				return err
			})
		},
	}
	command.Flags().BoolVar(&wait, "wait", false, "return when the snapshot is complete")
	command.Flags().Var(&filter, "filter", `publish only the documents that match a query, such as '{"tenant":"acme"}'`)
	return command
}

// queryFlag is a MongoDB query on the command line.
type queryFlag struct{ query source.Query }

func (*queryFlag) Type() string   { return "query" }
func (*queryFlag) String() string { return "" }

func (f *queryFlag) Set(text string) error {
	if strings.TrimSpace(text) == "" { // as from a variable that is not set, which must not copy everything
		return errors.New("it is empty")
	}
	return f.query.UnmarshalText([]byte(text))
}

// awaitRequest shows a snapshot's progress until the request has been carried out.
func awaitRequest(ctx context.Context, checkpoints *checkpoint.Admin, name change.Namespace, request string) error {
	stop := startProgress(ctx, "copying", func() (rows, total int64) {
		state, _ := checkpoints.Latest()
		if snapshot := state.Collections[name].Copy; snapshot != nil {
			return snapshot.Rows, max(snapshot.Rows, snapshot.Total)
		}
		return 0, 0
	})
	defer stop()
	return checkpoints.Await(ctx, name, request)
}
