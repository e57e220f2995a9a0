package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tailrace/internal/format/avro"
	"tailrace/internal/format/infer"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/wire"
	"tailrace/internal/setting"
)

// typed returns how an encoding writes records of a schema, or nil if it has none.
func (e Encoding) typed() *wire.Encoding {
	switch e {
	case Avro:
		return wire.Avro
	case Protobuf:
		return wire.Protobuf
	case JSONSchema:
		return wire.JSONSchema
	case Connect:
		return wire.Connect
	default:
		return nil
	}
}

// IsTyped reports whether the encoding has a schema.
func (e Encoding) IsTyped() bool { return e.typed() != nil }

func (e Encoding) registers() bool { return e.IsTyped() && e.typed().Language != "" }

// KeyEncoding says whether a key is text, or a record in one of the typed encodings.
type KeyEncoding Encoding

// TextKey is a key as KEY describes it.
const TextKey KeyEncoding = "text"

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *KeyEncoding) UnmarshalText(text []byte) error {
	return setting.Choose(k, text, TextKey, KeyEncoding(Avro), KeyEncoding(Protobuf), KeyEncoding(JSONSchema), KeyEncoding(Connect))
}

// IsTyped reports whether a key is a record.
func (k KeyEncoding) IsTyped() bool { return Encoding(k).IsTyped() }

// Metadata is a list of the facts about its write that a row has as columns.
type Metadata []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Metadata) UnmarshalText(text []byte) error {
	var names setting.List
	err := names.UnmarshalText(text)
	*m = nil
	for _, name := range names {
		err = cmp.Or(err, setting.Choose(&name, []byte(name), infer.Op, infer.Time, infer.Position, infer.Deleted))
		if !slices.Contains(*m, name) {
			*m = append(*m, name)
		}
	}
	return err
}

// Deleted reports whether a delete gives a row, and not a tombstone.
func (m Metadata) Deleted() bool { return slices.Contains(m, infer.Deleted) }

// SchemaSource returns where the schema of the values comes from, or "" if they have none.
func (s Settings) SchemaSource() avro.Source {
	source := cmp.Or(s.Avro.Schema, avro.Infer)
	switch {
	case !s.Encoding.IsTyped():
		return ""
	case s.Encoding == Avro && s.Avro.Schema == "", s.Format == KeyOnly && source == avro.Infer:
		return avro.Envelope
	}
	return source
}

// Infers reports whether a collection needs a sample and a stored schema.
func (s Settings) Infers() bool { return s.SchemaSource() == avro.Infer || s.KeyEncoding.IsTyped() }

// Registers reports whether values or keys need a schema registry.
func (s Settings) Registers() bool {
	return s.Encoding.registers() || Encoding(s.KeyEncoding).registers() || s.ConvertersRegister()
}

// metadata returns the facts that are columns. The other formats have them already.
func (s Settings) metadata() Metadata {
	if s.Format != Document || !s.Encoding.IsTyped() {
		return nil
	}
	return s.Metadata
}

func (s Settings) needs() (needs infer.Needs) {
	if s.SchemaSource() == avro.Infer {
		needs = infer.Needs{Documents: true, Metadata: s.metadata()}
	}
	switch {
	case !s.KeyEncoding.IsTyped():
	case len(s.KeyFields) > 0:
		needs.Key = s.KeyFields
	default:
		needs.Key = []string{"_id"}
	}
	return needs
}

func (s Settings) validateTable() error {
	const longestSeparator = 8
	switch {
	case s.Encoding.IsTyped() && (s.Format == Outbox || s.Format == CloudEvents):
		return setting.Invalid("ENCODING", fmt.Errorf("%s goes with the event, document and key formats", s.Encoding))
	case s.KeyEncoding.IsTyped() && s.Traits().OwnKey:
		return setting.Invalid("KEY_ENCODING", fmt.Errorf("the %s format has its own key", s.Format))
	case s.KeyEncoding.IsTyped() && s.Key == KeyPlain:
		return setting.Invalid("KEY_ENCODING", errors.New("TAILRACE_KEY=plain is bare text: remove one of the two"))
	case len(s.Flatten) > longestSeparator || schema.Legal("a"+string(s.Flatten)) != "a"+string(s.Flatten):
		return setting.Invalid("FLATTEN", fmt.Errorf("it takes what goes between the parts of a column's name, such as _ or __: up to %d letters, digits and underscores", longestSeparator))
	case s.Registers():
		return cmp.Or(s.Registry.Validate(), s.validateColumns())
	}
	return s.validateColumns()
}

// validateColumns checks the settings that shape an inferred schema, which may since have been pinned in a file.
func (s Settings) validateColumns() (err error) {
	source, record := s.SchemaSource(), &schema.Type{}
	if source == avro.Infer || source == "" {
		return nil
	}
	if source.IsFile() {
		if _, record, err = source.Read(); err != nil {
			return err
		}
	}
	needsColumns := errors.New("it needs TAILRACE_AVRO_SCHEMA=infer, or a file that `tailrace schema` wrote under this setting")
	for _, name := range s.metadata() {
		if !slices.ContainsFunc(record.Fields, func(f schema.Field) bool { return f.Role == schema.Metadata && f.Path[0] == name }) {
			return setting.Invalid("METADATA_FIELDS", needsColumns)
		}
	}
	if s.Flatten != "" && s.Format != KeyOnly && record.Mode != schema.Columns {
		return setting.Invalid("FLATTEN", needsColumns)
	}
	return nil
}

// Separator joins the names of nested fields. It is empty where they stay nested.
type Separator string

// UnmarshalText implements encoding.TextUnmarshaler. Those who take FLATTEN for a switch get what they mean.
func (s *Separator) UnmarshalText(text []byte) error {
	var on setting.Bool
	switch {
	case on.UnmarshalText(text) != nil:
		*s = Separator(strings.TrimSpace(string(text)))
	case bool(on):
		*s = "_"
	default:
		*s = ""
	}
	return nil
}
