package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/connector/replay"
	"tailrace/internal/change"
)

func init() { commands = append(commands, newReplay) }

func newReplay() *cobra.Command {
	var request replay.Replay
	var from, to plan.StartAt
	command := &cobra.Command{
		Use:   "replay NAMESPACE --from TIME [--to TIME] --topic TOPIC",
		Short: "Publish a stretch of a collection's history to another topic",
		Long: `Read a collection's changes from the oplog again, and publish them to another topic.
Give it the bridge's settings. It moves no checkpoint, and the bridge can go on running.

It exits 0 when every change of the stretch is in the topic.`,
		Example: `  tailrace replay shop.orders --from 2026-01-31T09:00:00Z --topic orders.again --config tailrace.yaml`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), namespaces, func(_ *cobra.Command, arguments []string) error {
			request.Namespace, _ = change.ParseNamespace(arguments[0])
			request.Topic = strings.TrimSpace(request.Topic)
			request.From = time.Time(from)
			request.To = time.Time(to)
			return checkReplay(&request)
		}),
		RunE: func(command *cobra.Command, _ []string) error {
			return runReplay(command.Context(), &request, command.OutOrStdout())
		},
	}
	pastTime := func(into *plan.StartAt) func(string) error {
		return func(text string) error { return into.UnmarshalText([]byte(strings.TrimSpace(text))) }
	}
	command.Flags().Func("from", "the first second to read, as an RFC 3339 `TIME`", pastTime(&from))
	command.Flags().Func("to", "the first second to leave out, as an RFC 3339 `TIME` (default now)", pastTime(&to))
	command.Flags().StringVar(&request.Topic, "topic", "", "the `TOPIC` to write to, which is created if need be")
	return command
}

func checkReplay(request *replay.Replay) error {
	switch {
	case request.From.IsZero() || request.From.After(time.Now()):
		return errors.New("--from is required: a past time such as 2026-01-31T09:00:00Z")
	case !request.To.IsZero() && request.To.Unix() <= request.From.Unix():
		return errors.New("--to must be at least a second after --from")
	case !plan.LegalName(request.Topic):
		return errors.New("--topic is required: up to 200 letters, digits, dots, dashes and underscores")
	}
	return nil
}

func runReplay(ctx context.Context, request *replay.Replay, out io.Writer) error {
	settings, mongo, kafka, err := connectBoth()
	if err != nil {
		return err
	}
	defer mongo.Close()
	defer kafka.Close()
	request.Settings = settings.Connector
	request.Source = connector.MongoDB(mongo)
	request.Output = connector.Kafka(kafka, connector.NewCheckpoints(settings.Connector, kafka))
	request.Log = slog.Default()

	var result replay.Result
	err = withRetryTimeout(ctx, func(ctx context.Context) (err error) {
		defer startProgress(ctx, "replaying seconds of the oplog", request.Progress)()
		result, err = request.Run(ctx)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Replayed %s of %s into %s.\n", english.Plural(int(result.Records), "record", ""), request.Namespace, request.Topic)
	if letters := result.DeadLetters; letters.Count > 0 {
		fmt.Fprintf(out, "It lacks %s, which went to %s.\n", english.Plural(int(letters.Count), "dead letter", ""), letters.Topic)
		return errReported
	}
	return nil
}
