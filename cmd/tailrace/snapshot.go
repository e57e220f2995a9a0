package main

import (
	"context"

	"github.com/spf13/cobra"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

func init() { commands = append(commands, newSnapshot) }

func newSnapshot() *cobra.Command {
	var wait bool
	command := &cobra.Command{
		Use:   "snapshot NAMESPACE",
		Short: "Ask the running bridge for a new snapshot of a collection",
		Long: `Ask the running bridge for a new snapshot of a collection, while its events go on.
A document topic is also rid of keys that name no document. If the bridge is
down, the snapshot begins at its next start.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), namespaces),
		RunE: func(command *cobra.Command, arguments []string) error {
			return withCheckpoints(command.Context(), func(ctx context.Context, _ config.Config, checkpoints *checkpoint.Admin) error {
				name, _ := change.ParseNamespace(arguments[0])
				id, err := checkpoints.Snapshot(ctx, name)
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
	return command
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
