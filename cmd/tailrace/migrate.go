package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/internal/migrate"
)

func init() { commands = append(commands, newMigrate) }

func newMigrate() *cobra.Command {
	var migration *migrate.Migration
	var topic string
	command := &cobra.Command{
		Use:   "migrate FILE",
		Short: "Print the settings that replace Debezium or MongoDB's connector",
		Long: `Print the settings that replace a Debezium or MongoDB source connector, quoted
for a shell. FILE is its REST body, its config map, a .properties file or a
Strimzi KafkaConnector; - is standard input. docs/migrating.md has the steps.

With --offsets-topic, also take over the position of the connector, which must
be stopped. That uses the TAILRACE_KAFKA_* settings and TAILRACE_CHECKPOINT_TOPIC.`,
		Example: `  tailrace migrate connector.json > tailrace.env
  tailrace migrate connector.json --offsets-topic connect-offsets > tailrace.env`,
		// A file that cannot be carried over is a fault of the settings, as a bad argument is.
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(command *cobra.Command, arguments []string) (err error) {
			topic = strings.TrimSpace(topic)
			if topic == "" && command.Flags().Changed("offsets-topic") {
				return errors.New("--offsets-topic is empty: give the worker's offset.storage.topic")
			}
			migration, err = translate(command.InOrStdin(), arguments[0])
			return err
		}),
		RunE: func(command *cobra.Command, _ []string) error {
			printRemarks(command, "The connector ignores these options:", migration.Ignored)
			variables, err := environment()
			if err != nil {
				return err
			}
			printRemarks(command, "These options no longer matter:", migration.Obsolete)
			printRemarks(command, "Check these before you run:", migration.Checks)
			// Settings without their position would repeat the snapshot, or leave a gap.
			if topic != "" {
				if err := importOffset(command, migration, topic, variables); err != nil {
					return err
				}
			}
			for _, variable := range migration.Printed(variables) {
				command.Println(variable)
			}
			return nil
		},
	}
	command.Flags().StringVar(&topic, "offsets-topic", "", "import the connector's position from this `TOPIC`, the worker's offset.storage.topic")
	return command
}

// translate reads a connector's settings from a file, or with "-" from in.
func translate(in io.Reader, path string) (*migrate.Migration, error) {
	name := "connector"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		in = file
		name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	}
	options, err := migrate.Read(in)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return migrate.Translate(options, migrate.Deployment{Name: name})
}

func printRemarks(command *cobra.Command, title string, remarks []migrate.Remark) {
	if len(remarks) > 0 {
		command.PrintErrln(title)
	}
	for _, remark := range remarks {
		command.PrintErrln(" ", remark)
	}
}

func importOffset(command *cobra.Command, migration *migrate.Migration, topic string, variables []string) error {
	settings, err := migration.Settings(variables)
	if err != nil {
		return err
	}
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()
	return withRetryTimeout(command.Context(), func(ctx context.Context) error {
		outcome, err := migration.Import(ctx, settings, kafka, topic)
		if err == nil {
			command.PrintErrln(outcome)
		}
		return err
	})
}
