package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"tailrace/connector"
	"tailrace/connector/preview"
	"tailrace/internal/config"
)

func init() { commands = append(commands, newPreview) }

func newPreview() *cobra.Command {
	var limit uint
	command := &cobra.Command{
		Use:   "preview",
		Short: "Print the records that a first run would publish",
		Long: `Print the records that a first run would publish, one JSON object a line,
until interrupted. It needs no Kafka and stores nothing.

A key or value that is not JSON is shown as {"text": …} or {"base64": …}.`,
		Example: `  tailrace preview --limit 3 --config tailrace.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return showPreview(command.Context(), command.OutOrStdout(), limit)
		},
	}
	command.Flags().UintVarP(&limit, "limit", "n", 0, "stop after this many records")
	return command
}

func showPreview(ctx context.Context, out io.Writer, limit uint) error {
	settings, err := load(func(c config.Config) error { return errors.Join(c.ForCollections(), c.Mongo.Validate()) })
	if err != nil {
		return err
	}
	if settings.Connector.Name == "" { // nothing is shared under it
		settings.Connector.Name = "preview"
	}
	if err := settings.Connector.Validate(); err != nil {
		return err
	}
	mongo, err := connectMongo(settings)
	if err != nil {
		return err
	}
	defer mongo.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	var shown uint
	var failure error
	err = preview.Run(ctx, settings.Connector, connector.MongoDB(mongo), slog.Default(), func(record preview.Record) {
		if ctx.Err() != nil {
			return
		}
		failure = lines.Encode(newPreviewLine(record))
		shown++
		if shown == limit || failure != nil {
			stop()
		}
	})
	return errors.Join(err, failure)
}

type previewLine struct {
	Topic   string                     `json:"topic"`
	Key     json.RawMessage            `json:"key"`
	Headers map[string]json.RawMessage `json:"headers"`
	Value   json.RawMessage            `json:"value"`
}

func newPreviewLine(shown preview.Record) previewLine {
	line := previewLine{Topic: shown.Topic, Key: readable(shown.Key), Value: readable(shown.Value), Headers: map[string]json.RawMessage{}}
	for _, header := range shown.Headers {
		line.Headers[header.Key] = wrapped(header.Value)
		if utf8.Valid(header.Value) {
			line.Headers[header.Key], _ = json.Marshal(string(header.Value))
		}
	}
	return line
}

func readable(data []byte) json.RawMessage {
	if data == nil || json.Valid(data) {
		return data
	}
	return wrapped(data)
}

func wrapped(data []byte) json.RawMessage {
	text, _ := json.Marshal(map[string][]byte{"base64": data})
	if utf8.Valid(data) && !bytes.Contains(data, []byte{0}) {
		text, _ = json.Marshal(map[string]string{"text": string(data)})
	}
	return text
}
