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
		Short: "Ask the running bridge to copy a collection again",
		Long: `Ask the running bridge to copy a collection again, while its events go on.
A document topic is also rid of keys that name no document. If the bridge is
down, the copy begins at its next start.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), namespaces),
		RunE: func(command *cobra.Command, arguments []string) error {
			return withCheckpoints(command.Context(), func(ctx context.Context, _ config.Config, checkpoints *checkpoint.Admin) error {
				name, _ := change.ParseNamespace(arguments[0])
				id, err := checkpoints.Snapshot(ctx, name)
				if err != nil {
					return err
				}
				command.Printf("Asked for a copy of %s.\n", name)
				if !wait {
					return nil
				}
				if err = awaitDuties(ctx, checkpoints, name, id); err == nil {
					command.Println("The copy is complete.")
				}
				return err
			})
		},
	}
	command.Flags().BoolVar(&wait, "wait", false, "return when the copy is complete")
	return command
}

// awaitDuties shows a copy's progress until the request has been carried out.
func awaitDuties(ctx context.Context, checkpoints *checkpoint.Admin, name change.Namespace, request string) error {
	stop := startProgress(ctx, "copying", func() (rows, total int64) {
		state, _ := checkpoints.Latest()
		if copying := state.Collections[name].Copy; copying != nil {
			return copying.Rows, max(copying.Rows, copying.Total)
		}
		return 0, 0
	})
	defer stop()
	return checkpoints.Await(ctx, name, request)
}
