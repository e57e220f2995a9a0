package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/format"
	"tailrace/internal/format/infer"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
	"tailrace/internal/format/wire"
)

// inferred is a collection's schema, with the sample that gave it.
type inferred struct {
	name     change.Namespace
	settings config.Config
	table    *infer.Table
	rows     []typed.Row
}

func (i inferred) printTable(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	shares := i.table.Shares(i.rows)
	fmt.Fprintln(table, "COLUMN\tTYPE\tNULLS\tCONFLICTS\tFIELD")
	for _, share := range shares {
		field := strconv.Quote(share.Field) // a name may have control characters
		if unquoted := field[1 : len(field)-1]; unquoted == share.Field && unquoted != "" {
			field = unquoted
		}
		switch {
		case share.Role == schema.Metadata:
			share.Nulls = 0
			field = "(metadata)"
		case share.Role == schema.Extra && share.Field == "":
			field = "(the others)"
		case share.Role == schema.Extra:
			field = "(the others of " + field + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", share.Column, share.Type, percent(share.Nulls), percent(share.Conflicts), field)
	}
	fmt.Fprintf(table, "\n%s from %s.\n", english.Plural(len(shares), "column", ""), english.Plural(len(i.rows), "document", ""))
	return table.Flush()
}

// percent rounds no share to none or to all.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.005:
		return "<1%"
	case share < 1 && share >= 0.995:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// printAvro gives every record its extra column, so that no later document fails to fit the file.
func (i inferred) printAvro(out io.Writer) error {
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(wire.Avro.Print(i.table.WithExtras().Value(), 0)), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, indented.String())
	return err
}

// printFlink declares a table that follows the collection or, where a delete is a row, one that only grows.
func (i inferred) printFlink(out io.Writer) error {
	s, record := i.settings.Connector.For(i.name).Format, i.table.Value()
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	option := func(name, value string) string { return quote(name) + " = " + quote(value) }
	registry := "http://127.0.0.1:8081"
	if s.Registers() { // only then is the address known to hold no password
		registry = strings.Join(s.Registry.URLs, ",")
	}
	columns := wire.FlinkColumns(record)
	options := []string{
		option("connector", "upsert-kafka"), option("topic", i.settings.Connector.TopicOf(i.name, "")),
		option("properties.bootstrap.servers", strings.Join(i.settings.Kafka.Brokers, ",")), option("properties.isolation.level", "read_committed"),
		option("value.format", "avro-confluent"), option("value.avro-confluent.url", registry),
	}
	switch {
	case s.Metadata.Deleted():
		options[0] = option("connector", "kafka")
		options = append(options, option("scan.startup.mode", "earliest-offset"))
	case s.KeyEncoding == format.KeyEncoding(format.Avro) && s.Key == format.KeyID && len(s.KeyFields) == 0:
		columns = append(columns, "PRIMARY KEY (`_id`) NOT ENFORCED")
		options = append(options, option("key.format", "avro-confluent"), option("key.avro-confluent.url", registry))
	default: // the key's bytes tell rows apart
		key, held := "`"+schema.NamesOf(record.Fields).Take("_key", "")+"`", "STRING"
		if s.KeyEncoding.IsTyped() {
			held = "BYTES"
		}
		columns = append(columns, key+" "+held+" NOT NULL", "PRIMARY KEY ("+key+") NOT ENFORCED")
		options = append(options, option("key.format", "raw"), option("value.fields-include", "EXCEPT_KEY"))
	}
	_, err := fmt.Fprintf(out, "-- For a topic with FORMAT=document, ENCODING=avro and AVRO_SCHEMA=infer.\nCREATE TABLE `%s` (\n  %s\n) WITH (\n  %s\n);\n",
		schema.Legal(i.name.Collection), strings.Join(columns, ",\n  "), strings.Join(options, ",\n  "))
	return err
}
