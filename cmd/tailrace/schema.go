package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/format"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

func init() { commands = append(commands, newSchema) }

const largestSample = 100_000

func newSchema() *cobra.Command {
	var as string
	var size int
	command := &cobra.Command{
		Use:   "schema DB.COLLECTION",
		Short: "Print the schema that would be inferred for a collection",
		Long: `Print the schema that would be inferred from a random sample of a collection:
as a table with each column's share of nulls and conflicts, as an .avsc file for
TAILRACE_AVRO_SCHEMA, or as a table for Flink SQL.

Filters, field rules, FLATTEN and METADATA_FIELDS hold as they do for the
bridge. It needs no Kafka and stores nothing.`,
		Example: `  tailrace schema shop.orders
  tailrace schema shop.orders --as avsc > orders.avsc
  tailrace schema shop.orders --as flink --config tailrace.yaml`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), namespaces, func(*cobra.Command, []string) error {
			if size < 1 || size > largestSample {
				return fmt.Errorf("--sample takes a number from 1 to %d", largestSample)
			}
			if err := setting.Choose(&as, []byte(as), "table", "avsc", "flink"); err != nil {
				return fmt.Errorf("--as: %w", err)
			}
			return nil
		}),
		RunE: func(command *cobra.Command, arguments []string) error {
			name, _ := change.ParseNamespace(arguments[0])
			return showSchema(command.Context(), command.OutOrStdout(), name, as, size)
		},
	}
	command.Flags().StringVar(&as, "as", "table", "what to print: table, avsc or flink")
	command.Flags().IntVar(&size, "sample", source.SampleSize, "how many documents to read, as far as they fit in 16 MiB")
	return command
}

func showSchema(ctx context.Context, out io.Writer, name change.Namespace, as string, size int) error {
	settings, err := load(func(c config.Config) error { return c.Mongo.Validate() })
	if err != nil {
		return err
	}
	mongo, err := connectMongo(settings)
	if err != nil {
		return err
	}
	defer mongo.Close()

	found := inferred{name: name, settings: settings}
	reader, profile := source.NewReader(mongo, "tailrace schema"), settings.Connector.For(name)
	info, err := reader.Describe(ctx, name)
	if err != nil {
		return err
	}
	sample, err := reader.Sample(ctx, source.Shape{Namespace: name, ShardKey: info.ShardKey, Pipeline: profile.Pipeline}, profile.Filter, size)
	if err != nil {
		return err
	}
	found.table, found.rows, err = format.Infer(profile.Format, format.Collection{Namespace: name, ShardKey: info.ShardKey}, sample)
	switch {
	case err != nil:
		return err
	case len(found.rows) == 0:
		return fmt.Errorf("%s has no document to infer a schema from: check its name, and any filter", name)
	case as == "avsc":
		return found.printAvro(out)
	case as == "flink":
		return found.printFlink(out)
	}
	return found.printTable(out)
}
