package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/internal/admin"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/extjson"
	"tailrace/internal/format"
)

func init() { commands = append(commands, newDeadLetters) }

func newDeadLetters() *cobra.Command {
	var list deadLetterList
	command := &cobra.Command{
		Use:   "dead-letters [NAMESPACE...]",
		Short: "List the events that went to a topic for dead letters",
		Long: `List the events that could not be encoded, routed or fitted, oldest first, with
the cause of each. It reads Kafka alone: each TAILRACE_DEAD_LETTER_TOPIC, and
the topics that the checkpoints name.`,
		Example: `  tailrace dead-letters shop.orders --config tailrace.yaml`,
		Args:    namespaces,
		RunE: func(command *cobra.Command, arguments []string) error {
			list.out = command.OutOrStdout()
			for _, argument := range arguments {
				name, _ := change.ParseNamespace(argument)
				list.only = append(list.only, name.String())
			}
			return withRetryTimeout(command.Context(), list.run)
		},
	}
	command.Flags().BoolVar(&list.asJSON, "json", false, "print one JSON object a line, with the event")
	return command
}

type deadLetterList struct {
	out    io.Writer
	only   []string // namespaces; none for all
	asJSON bool
	count  int
}

type deadLetterLine struct {
	Topic     string          `json:"topic"`
	Offset    int64           `json:"offset"`
	Time      time.Time       `json:"time"`
	Namespace string          `json:"ns"`
	Position  string          `json:"position"`
	Reason    string          `json:"reason"`
	Cause     string          `json:"cause"`
	Event     json.RawMessage `json:"event"`
}

func (l *deadLetterList) run(ctx context.Context) error {
	settings, err := load(config.Config.ForCheckpoints)
	if err != nil {
		return err
	}
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()
	state, err := connector.NewCheckpoints(settings.Connector, kafka).Read(ctx)
	if err != nil {
		return err
	}
	for _, topic := range deadLetterTopics(settings.Connector, state) {
		if err := l.readTopic(ctx, kafka, topic); err != nil {
			return err
		}
	}
	if l.count == 0 && !l.asJSON {
		_, err = fmt.Fprintln(l.out, "There are no dead letters.")
	}
	return err
}

func deadLetterTopics(settings plan.Settings, state checkpoint.State) []string {
	topics := settings.DeadLetterTopics(slices.Collect(maps.Keys(state.Collections)))
	for _, record := range state.Collections {
		if record.DeadLetters.Count > 0 {
			topics = append(topics, record.DeadLetters.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// readTopic reads partition 0, which takes them all.
func (l *deadLetterList) readTopic(ctx context.Context, kafka *broker.Client, topic string) error {
	found, err := kafka.Lookup(ctx, topic)
	if err != nil || errors.Is(found[0].Err, broker.ErrNoTopic) { // the first dead letter creates it
		return err
	}
	spans, err := kafka.Spans(ctx, topic)
	if err != nil {
		return err
	}
	return kafka.Scan(ctx, topic, 0, spans[0].Start, spans[0].End, func(record *broker.Record) error { return l.print(topic, record) })
}

func (l *deadLetterList) print(topic string, record *broker.Record) (err error) {
	headers := map[string]string{}
	for _, header := range record.Headers {
		headers[header.Key] = string(header.Value)
	}
	line := deadLetterLine{Topic: topic, Offset: record.Offset, Namespace: headers[format.HeaderNamespace], Position: headers[format.HeaderPosition],
		Reason: headers[format.HeaderReason], Cause: headers[format.HeaderCause]}
	if line.Reason == "" || l.only != nil && !slices.Contains(l.only, line.Namespace) {
		return nil
	}
	l.count++
	line.Time = change.Position(line.Position).Clock()
	if !l.asJSON {
		_, err = fmt.Fprintln(l.out, admin.Printable(fmt.Sprintf("%s  %s  %s  %s", line.Time.Format(time.RFC3339), line.Namespace, line.Reason, line.Cause)))
		return err
	}
	line.Event, _, err = extjson.Canonical.AppendDocument(nil, record.Value)
	if err != nil { // which may be why it is here
		line.Event = wrapped(record.Value)
	}
	return json.NewEncoder(l.out).Encode(line)
}
