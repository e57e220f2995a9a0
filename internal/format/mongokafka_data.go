package format

import (
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/connectdata"
)

// OutputSchema is output.format=schema for a key or a value. The zero value leaves the part JSON or BSON.
type OutputSchema struct {
	usual, inferred bool
	given           *connectdata.Schema
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *OutputSchema) UnmarshalText(text []byte) (err error) {
	switch word := strings.ToLower(strings.Trim(string(text), ", \t\r\n")); {
	case word == "none" || word == "default" || word == "infer":
		*o = OutputSchema{usual: word == "default", inferred: word == "infer"}
	case strings.HasPrefix(word, "{"):
		*o = OutputSchema{}
		o.given, err = connectdata.ParseAvro(string(text))
	default:
		err = fmt.Errorf("%.80q is not none, default, infer or an Avro record as JSON", text)
	}
	return err
}

func (o OutputSchema) isSet() bool { return o != OutputSchema{} }

// or returns the schema, given the connector's default. It is nil if it is inferred.
func (o OutputSchema) or(usual *connectdata.Schema) *connectdata.Schema {
	if o.usual {
		return usual
	}
	return o.given
}

// The defaults of output.schema.key and output.schema.value.
var defaultKeySchema, defaultValueSchema = func() (key, value *connectdata.Schema) {
	const text, long = connectdata.String, connectdata.Int64
	field := connectdata.NewField
	record := func(name string, optional bool, fields ...connectdata.Field) connectdata.Field {
		return connectdata.Field{Name: name, Schema: &connectdata.Schema{Type: connectdata.Struct, Optional: optional, Name: name, Fields: fields}}
	}
	id, database, collection := field("_id", text, false), field("db", text, false), field("coll", text, true)
	truncation := record("truncatedArray", false, field("field", text, false), field("newSize", connectdata.Int32, false))
	return record("keySchema", false, id).Schema, record("ChangeStream", false,
		id, field("operationType", text, true), field("fullDocumentBeforeChange", text, true), field("fullDocument", text, true),
		record("ns", true, database, collection), record("to", true, database, collection), field("documentKey", text, true),
		record("updateDescription", true, field("updatedFields", text, true), arrayField("removedFields", requiredString),
			arrayField("truncatedArrays", truncation.Schema), field("disambiguatedPaths", text, true)),
		field("clusterTime", text, true), field("wallTime", long, true), field("txnNumber", long, true),
		record("lsid", true, field("id", text, false), field("uid", text, false))).Schema
}()

var requiredBytes = &connectdata.Schema{Type: connectdata.Bytes}

// transformed hands a record of MongoDB's connector to the transforms and the converters. A nil body is a tombstone.
func (m *mongoKafka) transformed(out *Output, key, body bsoncore.Document) (err error) {
	record := out.newConnectRecord(0, m.connect.topic)
	if record.Key, err = m.typed(&out.connect, key, m.key, m.KeySchema.isSet(), m.keySchema); err != nil {
		return fmt.Errorf("its key does not fit TAILRACE_MONGO_KAFKA_KEY_SCHEMA: %w", err)
	}
	if body != nil {
		if record.Value, err = m.typed(&out.connect, body, m.value, m.ValueSchema.isSet(), m.valueSchema); err != nil {
			return fmt.Errorf("it does not fit TAILRACE_MONGO_KAFKA_VALUE_SCHEMA: %w", err)
		}
	}
	return m.connect.emit(out, record)
}

func (m *mongoKafka) typed(s *connectdata.Scratch, document bsoncore.Document, c Converter, isStruct bool, schema *connectdata.Schema) (_ connectdata.Value, err error) {
	switch {
	case isStruct:
		return connectdata.MongoKafkaTyping{Schema: schema, Dialect: m.dialect}.Value(s, document)
	case c == BytesConverter:
		return s.Binary(requiredBytes, document), nil
	}
	text := s.Text(requiredString, func(dst []byte) []byte {
		dst, _, err = m.dialect.AppendDocument(dst, document)
		return dst
	})
	return text, err
}
