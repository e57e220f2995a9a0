package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tailrace/internal/config"
	"tailrace/internal/migrate"
)

func init() { commands = append(commands, newMigrate) }

// migrateRequest is the command line of migrate, and what is read from it.
type migrateRequest struct {
	worker, offsetsTopic, offsetsFile string
	version                           migrate.Version
	imports, checks, yaml             bool
	since                             time.Duration

	remote    *migrate.Remote // nil for a file
	migration *migrate.Migration
}

func newMigrate() *cobra.Command {
	var r migrateRequest
	command := &cobra.Command{
		Use:   "migrate (FILE | URL NAME)",
		Short: "Print the settings that replace Debezium or MongoDB's connector",
		Long: `Print the settings that replace a Debezium or MongoDB source connector, quoted
for a shell. FILE is its REST body, its config map, a .properties file or a
Kubernetes resource; - is standard input. URL is Kafka Connect's, and NAME the
connector's. docs/migrating.md has the steps.

With --check, print no settings, and compare the records that they give for
recent changes with those that the connector has published. It changes nothing.

With --import, also take over the position of the connector, which must be
stopped. That uses the TAILRACE_KAFKA_* settings and TAILRACE_CHECKPOINT_TOPIC.`,
		Example: `  tailrace migrate connector.json --worker connect-distributed.properties
  tailrace migrate http://connect:8083 shop --check
  tailrace migrate http://connect:8083 shop --import > tailrace.env
  tailrace migrate connector.json --offsets-topic connect-offsets --yaml > tailrace.yaml`,
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("since") && (!r.checks || r.since < time.Second) {
				return errors.New("--since goes with --check, and is a second or more, such as 2h")
			}
			return nil
		}),
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := r.read(command, arguments); err != nil {
				command.PrintErrln("tailrace:", err)
				return errBadSettings
			}
			return r.run(command)
		},
	}
	flags := command.Flags()
	path := func(into *string, name, usage string) {
		flags.Func(name, usage, func(text string) error {
			if *into = strings.TrimSpace(text); *into == "" {
				return errors.New("it is empty")
			}
			return nil
		})
	}
	path(&r.worker, "worker", "the `FILE` with the Connect worker's properties, for its converters, Kafka and offsets topic")
	flags.Func("connector-version", "the connector's `RELEASE`, such as 2.7 (default: ask Connect, or take the latest)",
		func(text string) error { return r.version.UnmarshalText([]byte(text)) })
	flags.BoolVar(&r.imports, "import", false, "import the connector's position, from the worker's offsets topic or from Connect")
	path(&r.offsetsTopic, "offsets-topic", "import the position from this `TOPIC`, the worker's offset.storage.topic")
	path(&r.offsetsFile, "offsets-file", "import the position from this `FILE`, a reply to GET /connectors/NAME/offsets")
	flags.BoolVar(&r.yaml, "yaml", false, "print a file for --config in place of variables")
	flags.BoolVar(&r.checks, "check", false, "compare recent changes with the connector's records, and print the first difference")
	flags.DurationVar(&r.since, "since", 15*time.Minute, "how far back --check goes, at most")
	command.MarkFlagsMutuallyExclusive("check", "offsets-topic", "offsets-file")
	command.MarkFlagsMutuallyExclusive("check", "import")
	return command
}

// read translates the connector that the arguments name.
func (r *migrateRequest) read(command *cobra.Command, arguments []string) (err error) {
	deployment := migrate.Deployment{Name: "connector", Version: r.version}
	if r.worker != "" {
		if deployment.Worker, err = readFile(command, r.worker, migrate.ReadWorker); err != nil {
			return err
		}
	}
	var options migrate.Options
	switch path := arguments[0]; {
	case len(arguments) == 2:
		options, err = r.fetch(command.Context(), arguments, &deployment)
	case strings.Contains(path, "://"):
		err = errors.New("give the connector's name after Connect's URL, as in http://connect:8083 shop")
	default:
		options, err = readFile(command, path, migrate.Read)
		if path != "-" {
			deployment.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		}
	}
	if err == nil {
		r.migration, err = migrate.Translate(options, deployment)
	}
	return err
}

func (r *migrateRequest) fetch(ctx context.Context, arguments []string, deployment *migrate.Deployment) (options migrate.Options, err error) {
	if r.remote, err = migrate.NewRemote(arguments[0], arguments[1]); err == nil {
		options, err = r.remote.Options(ctx)
	}
	if err == nil && deployment.Version == (migrate.Version{}) {
		deployment.Version = r.remote.Version(ctx, options["connector.class"])
	}
	return options, err
}

// readFile reads a file, or with "-" standard input.
func readFile[T any](command *cobra.Command, path string, read func(in io.Reader, name string) (T, error)) (found T, err error) {
	in := command.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return found, err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	if found, err = read(in, path); err != nil {
		return found, fmt.Errorf("read %s: %w", path, err)
	}
	return found, nil
}

func (r *migrateRequest) run(command *cobra.Command) error {
	variables, err := environment()
	if err != nil {
		return err
	}
	if r.checks {
		return r.check(command, variables)
	}
	printRemarks(command, "The connector ignores these options:", r.migration.Ignored)
	printRemarks(command, "These options no longer matter:", r.migration.Obsolete)
	printRemarks(command, "Check these before you run:", r.migration.Checks)
	printed, err := r.print(variables)
	// Settings without their position would repeat the snapshot, or leave a gap.
	if err == nil && (r.imports || r.offsetsTopic != "" || r.offsetsFile != "") {
		err = r.importPosition(command, variables)
	}
	if err == nil {
		command.Print(printed)
	}
	return err
}

func (r *migrateRequest) print(environment []string) (string, error) {
	variables := r.migration.Printed(environment)
	if r.yaml {
		text, err := config.YAML(migrate.Entries(variables))
		return string(text), err
	}
	var lines strings.Builder
	for _, variable := range variables {
		fmt.Fprintln(&lines, variable)
	}
	return lines.String(), nil
}

func printRemarks(command *cobra.Command, title string, remarks []migrate.Remark) {
	if len(remarks) > 0 {
		command.PrintErrln(title)
	}
	for _, remark := range remarks {
		command.PrintErrln(" ", remark)
	}
}
