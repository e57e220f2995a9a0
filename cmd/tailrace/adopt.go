package main

import (
	"context"

	"github.com/spf13/cobra"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

func newAdopt() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt NAMESPACE",
		Short: "Take over the topic that a collection was refused as another writer's",
		Long: `Take over the topic that a collection was refused as another writer's. A connector
that publishes there must be stopped first, and is refused the topic from then on.
In a document topic, the next snapshot tombstones every key that it lacks.`,
		Example: `  tailrace checkpoints adopt shop.orders --config tailrace.yaml`,
		Args:    cobra.MatchAll(cobra.ExactArgs(1), namespaces),
		RunE: func(command *cobra.Command, arguments []string) error {
			return withCheckpoints(command.Context(), func(ctx context.Context, settings config.Config, checkpoints *checkpoint.Admin) error {
				name, _ := change.ParseNamespace(arguments[0])
				topic, err := checkpoints.Adopt(ctx, name)
				if err != nil {
					return err
				}
				command.Printf("Topic %s now belongs to the connector %s.\n", topic, settings.Connector.Name)
				return nil
			})
		},
	}
}
