package main

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"tailrace/internal/broker"
	"tailrace/internal/migrate"
)

func (r *migrateRequest) importPosition(command *cobra.Command, environment []string) error {
	settings, err := r.migration.Settings(environment)
	if err != nil {
		return err
	}
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()
	return withRetryTimeout(command.Context(), func(ctx context.Context) error {
		offsets, err := r.offsets(ctx, command, kafka)
		if err != nil {
			return err
		}
		outcome, err := r.migration.Import(ctx, settings, kafka, offsets)
		if err == nil {
			command.PrintErrln(outcome)
		}
		return err
	})
}

// offsets reads them from the place that a flag names, or else from Connect or the worker's topic.
func (r *migrateRequest) offsets(ctx context.Context, command *cobra.Command, kafka *broker.Client) (migrate.Offsets, error) {
	if r.remote != nil {
		if err := r.remote.RequireStopped(ctx); err != nil {
			return nil, err
		}
	}
	switch topic := cmp.Or(r.offsetsTopic, r.migration.OffsetsTopic); {
	case r.offsetsFile != "":
		return readFile(command, r.offsetsFile, func(in io.Reader, _ string) (migrate.Offsets, error) {
			return migrate.ReadOffsets(in, r.migration.Connector)
		})
	case r.remote != nil && r.offsetsTopic == "":
		return r.remote.Offsets(ctx)
	case topic != "":
		return migrate.ScanOffsets(ctx, kafka, topic)
	}
	return nil, errors.New("nothing says where the connector's offsets are: give --worker, --offsets-topic or --offsets-file, or Connect's URL")
}
