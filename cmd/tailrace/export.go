package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

// export is the file that `checkpoints export` writes and `import` reads.
type export struct {
	Version     int                                        `json:"version"`
	Workers     map[string]checkpoint.Worker               `json:"workers"`
	Collections map[change.Namespace]checkpoint.Collection `json:"collections"`
	Schemas     checkpoint.Schemas                         `json:"schemas,omitempty"`
}

func newExport() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:     "export",
		Short:   "Print every position as JSON, for import or for Kafka Connect",
		Example: `  tailrace checkpoints export --config tailrace.yaml > positions.json`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("connect") {
				return exportToConnect(command, file)
			}
			return withCheckpoints(command.Context(), func(ctx context.Context, settings config.Config, checkpoints *checkpoint.Admin) error {
				state, err := checkpoints.Read(ctx)
				if err != nil {
					return err
				}
				if len(state.Workers) == 0 {
					return fmt.Errorf("no checkpoint is stored under the name %s", settings.Connector.Name)
				}
				out := json.NewEncoder(command.OutOrStdout())
				out.SetIndent("", "  ")
				return out.Encode(export{checkpoint.Version, state.Workers, state.Collections, state.Schemas})
			})
		},
	}
	command.Flags().StringVar(&file, "connect", "", "print the body of PATCH /connectors/NAME/offsets for the connector whose settings are in `FILE`")
	return command
}

func exportToConnect(command *cobra.Command, file string) error {
	var request migrateRequest
	if err := request.read(command, []string{file}); err != nil {
		return err
	}
	migration := request.migration
	variables, err := environment()
	if err != nil {
		return err
	}
	theirs, err := migration.Settings(variables)
	if err != nil {
		return err
	}
	return withCheckpoints(command.Context(), func(ctx context.Context, settings config.Config, checkpoints *checkpoint.Admin) error {
		if err := checkpoints.RequireStopped(ctx); err != nil {
			return err
		}
		state, err := checkpoints.Read(ctx)
		if err != nil {
			return err
		}
		theirs.Connector.Name = settings.Connector.Name
		body, caveat, err := migration.Export(theirs, state)
		if err != nil {
			return err
		}
		command.Println(string(body))
		if caveat != "" {
			command.PrintErrln(caveat)
		}
		return nil
	})
}

func newImport() *cobra.Command {
	return &cobra.Command{
		Use:     "import [FILE]",
		Short:   "Replace every position with those of an export",
		Long:    "Replace every position with those of an export, read from FILE or standard input.\nThe bridge must be stopped.",
		Example: `  tailrace checkpoints import positions.json --config tailrace.yaml`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			state, err := readExport(command.InOrStdin(), arguments)
			if err != nil {
				return fmt.Errorf("read the export: %w", err)
			}
			return withCheckpoints(command.Context(), func(ctx context.Context, _ config.Config, checkpoints *checkpoint.Admin) error {
				if err := checkpoints.Import(ctx, state); err != nil {
					return err
				}
				command.Printf("Imported the positions of %d collections.\n", len(state.Collections))
				return nil
			})
		},
	}
}

func readExport(in io.Reader, arguments []string) (state checkpoint.State, err error) {
	if len(arguments) == 1 && arguments[0] != "-" {
		file, err := os.Open(arguments[0])
		if err != nil {
			return state, err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	var exported export
	decoder := json.NewDecoder(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&exported)
	if err == nil || exported.Version > checkpoint.Version {
		err = checkpoint.CheckVersion(exported.Version)
	}
	return checkpoint.State{Workers: exported.Workers, Collections: exported.Collections, Schemas: exported.Schemas}, err
}
