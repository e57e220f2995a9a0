package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// explainUsage says what is wrong with a command line, and how the command is used.
func explainUsage(command *cobra.Command, err error) string {
	words := strings.Fields(command.Use)
	cause := err.Error()
	if given := command.Flags().NArg(); strings.HasSuffix(cause, fmt.Sprint("received ", given)) && given+1 < len(words) && !strings.ContainsAny(words[given+1], "[-") {
		cause = words[given+1] + " is missing" // in place of "accepts 1 arg(s), received 0"
	}
	if !command.HasParent() {
		return fmt.Sprintf("tailrace: %s\n\"tailrace help\" lists the commands.\n", cause)
	}
	return fmt.Sprintf("tailrace: %s\n\nUsage:\n  %s\n\nExamples:\n%s\n\n\"%s --help\" says more.\n", cause, command.UseLine(), command.Example, command.CommandPath())
}
