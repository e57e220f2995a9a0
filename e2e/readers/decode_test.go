package readers

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"strings"
	"time"

	"github.com/bufbuild/protocompile"
	_ "github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/confluent"      // confluent/meta.proto
	_ "github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/confluent/type" // confluent/type/decimal.proto
	"github.com/iskorotkov/avro/v2"
	"github.com/santhosh-tekuri/jsonschema/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// failer is the part of a test that both rapid and the standard library have.
type failer interface {
	Helper()
	Fatalf(format string, arguments ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// decoder reads a record by its encoding's own schema. Whatever the encoding, it returns a map
// without null columns, whose values are such maps, []any, bool, int64, float64, string, []byte, time.Time or *big.Rat.
type decoder func(value []byte) map[string]any

var decoders = map[string]func(t failer, schema string) decoder{
	"avro": avroDecoder, "protobuf": protobufDecoder, "json-schema": jsonSchemaDecoder, "connect": connectDecoder,
}

func parseAvro(t failer, text string) *avro.RecordSchema {
	schema, err := avro.ParseWithCache(text, "", &avro.SchemaCache{})
	check(t, err)
	return schema.(*avro.RecordSchema)
}

// held returns the type of a column's values.
func held(schema avro.Schema) avro.Schema {
	if union, ok := schema.(*avro.UnionSchema); ok {
		schema = union.Types()[1]
	}
	if reference, ok := schema.(*avro.RefSchema); ok {
		return reference.Schema()
	}
	return schema
}

func avroDecoder(t failer, text string) decoder {
	schema := parseAvro(t, text)
	return func(value []byte) map[string]any {
		reader := avro.NewReader(nil, 0).Reset(value[5:])
		record := readAvro(reader, schema)
		check(t, reader.Error)
		if reader.Peek(); reader.Error == nil {
			t.Fatalf("bytes follow the record")
		}
		return record.(map[string]any)
	}
}

func readAvro(reader *avro.Reader, schema avro.Schema) any {
	switch s := schema.(type) {
	case *avro.RefSchema:
		return readAvro(reader, s.Schema())
	case *avro.UnionSchema:
		return readAvro(reader, s.Types()[reader.ReadLong()])
	case *avro.NullSchema:
		return nil
	case *avro.RecordSchema:
		record := map[string]any{}
		for _, field := range s.Fields() {
			if value := readAvro(reader, field.Type()); value != nil {
				record[field.Name()] = value
			}
		}
		return record
	case *avro.ArraySchema:
		items := []any{}
		reader.ReadArrayCB(func(reader *avro.Reader) bool {
			items = append(items, readAvro(reader, s.Items()))
			return true
		})
		return items
	}
	return reader.ReadNext(schema)
}

func compileProtobuf(t failer, text string) protoreflect.MessageDescriptor {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		if path == "record.proto" {
			return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
		}
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		if err != nil {
			return protocompile.SearchResult{}, err
		}
		return protocompile.SearchResult{Proto: protodesc.ToFileDescriptorProto(file)}, nil
	}))}
	files, err := compiler.Compile(context.Background(), "record.proto")
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return files[0].Messages().Get(0)
}

func protobufDecoder(t failer, text string) decoder {
	descriptor := compileProtobuf(t, text)
	return func(value []byte) map[string]any {
		message := dynamicpb.NewMessage(descriptor)
		check(t, proto.Unmarshal(value[6:], message))
		return fromProtobuf(message).(map[string]any)
	}
}

func fromProtobuf(value any) any {
	switch v := value.(type) {
	case protoreflect.List:
		items := []any{}
		for i := range v.Len() {
			items = append(items, fromProtobuf(v.Get(i).Interface()))
		}
		return items
	case protoreflect.Map:
		entries := map[string]any{}
		for key, entry := range v.Range {
			entries[key.String()] = fromProtobuf(entry.Interface())
		}
		return entries
	case protoreflect.Message:
		return fromMessage(v)
	case int32:
		return int64(v)
	case float32:
		return float64(v)
	}
	return value
}

func fromMessage(message protoreflect.Message) any {
	descriptor := message.Descriptor()
	field := func(number protoreflect.FieldNumber) protoreflect.Value {
		return message.Get(descriptor.Fields().ByNumber(number))
	}
	switch name := string(descriptor.FullName()); {
	case name == "google.protobuf.Timestamp" && field(2).Int() >= 0:
		return time.Unix(field(1).Int(), field(2).Int())
	case name == "confluent.type.Decimal":
		return decimal(field(1).Bytes(), field(3).Int())
	case strings.HasSuffix(name, "_Item") && descriptor.Fields().Get(0).HasPresence() && !message.Has(descriptor.Fields().Get(0)):
		return nil
	case strings.HasSuffix(name, "_Item"):
		return fromProtobuf(field(1).Interface())
	}
	record := map[string]any{}
	for column, value := range message.Range {
		record[string(column.Name())] = fromProtobuf(value.Interface())
	}
	empty, _ := record["_empty"].([]any)
	for _, name := range empty {
		if column := descriptor.Fields().ByName(protoreflect.Name(name.(string))); column != nil {
			record[name.(string)] = fromProtobuf(message.Get(column).Interface())
		}
	}
	delete(record, "_empty")
	return record
}

func decimal(twosComplement []byte, scale int64) *big.Rat {
	unscaled := new(big.Int).SetBytes(twosComplement)
	if twosComplement[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twosComplement))))
	}
	return new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(scale), nil))
}

func parseJSON(t failer, text []byte, into any) {
	reader := json.NewDecoder(bytes.NewReader(text))
	reader.UseNumber()
	if err := reader.Decode(into); err != nil || reader.More() {
		t.Fatalf("%v in %s", err, text)
	}
}

// connectSchema is a schema as JsonConverter writes it.
type connectSchema struct {
	Type, Name, Field string
	Optional          bool
	Fields            []connectSchema
	Items, Values     *connectSchema
	Parameters        struct{ Scale json.Number }
}

func connectDecoder(t failer, _ string) decoder {
	return func(value []byte) map[string]any {
		var envelope struct {
			Schema  connectSchema
			Payload any
		}
		parseJSON(t, value, &envelope)
		return envelope.Schema.convert(t, envelope.Payload).(map[string]any)
	}
}

func (s connectSchema) convert(t failer, value any) (converted any) {
	var err error
	switch v := value.(type) {
	case nil:
		if !s.Optional {
			t.Fatalf("the required field %q is null", s.Field)
		}
	case map[string]any:
		converted = s.convertObject(t, v)
	case []any:
		for i := range v {
			v[i] = s.Items.convert(t, v[i])
		}
		converted = v
	case json.Number:
		converted, err = s.convertNumber(v)
	case string:
		converted = v
		if s.Type == "bytes" {
			converted, err = base64.StdEncoding.DecodeString(v)
		}
		if scale, notDecimal := s.Parameters.Scale.Int64(); notDecimal == nil {
			converted = decimal(converted.([]byte), scale)
		}
	default:
		converted = v
	}
	check(t, err)
	return converted
}

func (s connectSchema) convertObject(t failer, members map[string]any) map[string]any {
	record := map[string]any{}
	for _, field := range s.Fields {
		if value := field.convert(t, members[field.Field]); value != nil {
			record[field.Field] = value
		}
		delete(members, field.Field)
	}
	for name, value := range members { // a struct has none left, and no Values
		record[name] = s.Values.convert(t, value)
	}
	return record
}

func (s connectSchema) convertNumber(number json.Number) (any, error) {
	switch {
	case s.Name == "org.apache.kafka.connect.data.Timestamp":
		millis, err := number.Int64()
		return time.UnixMilli(millis), err
	case s.Name == "org.apache.kafka.connect.data.Decimal":
		exact, _ := new(big.Rat).SetString(number.String())
		return exact, nil
	case strings.HasPrefix(s.Type, "int"):
		return number.Int64()
	}
	return number.Float64()
}

// jsonSchema has the keywords from which Confluent's converter takes Connect's types.
type jsonSchema struct {
	Type, Title          string
	ConnectType          string `json:"connect.type"`
	OneOf                []jsonSchema
	Properties           map[string]jsonSchema
	Items                *jsonSchema
	AdditionalProperties json.RawMessage
}

func (j jsonSchema) asConnect(t failer) connectSchema {
	if j.OneOf != nil {
		s := j.OneOf[1].asConnect(t)
		s.Optional = true
		return s
	}
	s := connectSchema{Type: j.ConnectType, Name: j.Title}
	for name, property := range j.Properties {
		field := property.asConnect(t)
		field.Field = name
		s.Fields = append(s.Fields, field)
	}
	if j.Items != nil {
		s.Items = new(j.Items.asConnect(t))
	}
	if j.ConnectType == "map" {
		var values jsonSchema
		parseJSON(t, j.AdditionalProperties, &values)
		s.Values = new(values.asConnect(t))
	}
	return s
}

func jsonSchemaDecoder(t failer, text string) decoder {
	validator, err := jsonschema.CompileString("record.json", text)
	check(t, err)
	var schema jsonSchema
	parseJSON(t, []byte(text), &schema)
	return func(value []byte) map[string]any {
		var record any
		parseJSON(t, value[5:], &record)
		check(t, validator.Validate(record))
		return schema.asConnect(t).convert(t, record).(map[string]any)
	}
}
