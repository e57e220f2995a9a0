package main

import (
	"context"

	"github.com/spf13/cobra"
	"tailrace/internal/change"
)

func init() { commands = append(commands, newVerify) }

// verifyRequest is the command line of verify.
type verifyRequest struct {
	namespace      change.Namespace
	repair, asJSON bool
}

func newVerify() *cobra.Command {
	var request verifyRequest
	command := &cobra.Command{
		Use:   "verify NAMESPACE",
		Short: "Compare a document topic with its collection",
		Long: `Compare a topic in the document format with its collection, while writes go on,
and print the counts and the first missing, stale and extra keys. Give it the
bridge's settings: it encodes each document as the bridge would.
With TAILRACE_APPLY_URI it compares the target with the source instead.

It exits 0 when the two are equal, 1 when they are not or the comparison fails,
and 2 when the settings allow none.`,
		Example: `  tailrace verify shop.orders --config tailrace.yaml`,
		Args:    cobra.MatchAll(cobra.ExactArgs(1), namespaces),
		RunE: func(command *cobra.Command, arguments []string) error {
			request.namespace, _ = change.ParseNamespace(arguments[0])
			if applying() {
				return verifyTarget(command.Context(), request, command.OutOrStdout())
			}
			return withRetryTimeout(command.Context(), func(ctx context.Context) error {
				return verifyTopic(ctx, request, command.OutOrStdout())
			})
		},
	}
	command.Flags().BoolVar(&request.repair, "repair", false, "have the running bridge fix the differences, then compare again")
	command.Flags().BoolVar(&request.asJSON, "json", false, "print one JSON object")
	return command
}
