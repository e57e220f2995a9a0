package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"tailrace/connector"
	"tailrace/internal/migrate/compare"
)

func (r *migrateRequest) check(command *cobra.Command, environment []string) error {
	settings, err := r.migration.Settings(environment)
	if err != nil {
		return err
	}
	mongo, err := connectMongo(settings)
	if err != nil {
		return err
	}
	defer mongo.Close()
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()
	check := compare.Check{Settings: settings.Connector, Since: r.since, Source: connector.MongoDB(mongo), Kafka: kafka, Log: slog.Default()}
	var result compare.Result
	err = withRetryTimeout(command.Context(), func(ctx context.Context) (err error) {
		result, err = check.Run(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return reportComparison(command, result)
}

func reportComparison(command *cobra.Command, result compare.Result) error {
	if result.Difference != "" {
		command.Println(result.Difference)
		return errReported
	}
	from := result.From.UTC().Format(time.RFC3339)
	command.Printf("Equal to the connector's: %s, of the changes since %s.\n", english.Plural(result.Equal, "record", ""), from)
	for _, left := range []struct {
		count int
		why   string
	}{
		{result.Outdated, "whose documents have changed again since the connector looked them up"},
		{result.Early, "from before the connector's first record"},
		{result.Pending, "that the connector has not published yet"},
	} {
		if left.count > 0 {
			command.Printf("Not compared: %s %s.\n", english.Plural(left.count, "record", ""), left.why)
		}
	}
	if result.Equal == 0 {
		return errors.New("nothing could be compared: write to a watched collection while the connector runs, or give a longer --since")
	}
	return nil
}
