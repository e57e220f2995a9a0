package confluent

import (
	"encoding/binary"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/jdk"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/wire"
)

var (
	avroWriter = wire.Avro.Writer

	floatType, doubleType = &schema.Type{Kind: schema.Float}, &schema.Type{Kind: schema.Double}
)

func appendFloat(dst []byte, w wire.Writer, v connectdata.Value) []byte {
	of := doubleType
	if v.Schema.Type == connectdata.Float32 {
		of = floatType
	}
	dst, _ = w.Double(dst, of, v.Float())
	return dst
}

// appendAvroRoot leaves out the length of bytes that stand alone, as Confluent's serializer does.
func (m Mapping) appendAvroRoot(dst []byte, s *connectdata.Scratch, v connectdata.Value) ([]byte, error) {
	if v.Schema.Type == connectdata.Bytes && !v.Schema.Optional {
		data, err := v.Bytes()
		return append(dst, data...), err
	}
	return m.appendAvro(dst, s, v)
}

func (m Mapping) appendAvro(dst []byte, s *connectdata.Scratch, v connectdata.Value) (_ []byte, err error) {
	null := v.IsNull()
	switch {
	case v.Schema.Optional && null == nullIsFirst(v.Schema):
		dst = binary.AppendVarint(dst, 0)
	case v.Schema.Optional:
		dst = binary.AppendVarint(dst, 1)
	case null:
		return dst, errNull
	}
	if null {
		return dst, nil
	}
	switch v.Schema.Type {
	case connectdata.String:
		dst, _ = avroWriter.String(dst, v.Text(s))
	case connectdata.Boolean:
		dst = avroWriter.Boolean(dst, v.Bool())
	case connectdata.Float32, connectdata.Float64:
		dst = appendFloat(dst, avroWriter, v)
	case connectdata.Bytes:
		data, err := v.Bytes()
		return avroWriter.Text(dst, data), err
	case connectdata.Struct, connectdata.Array:
		return m.appendAvroParts(dst, s, v)
	case connectdata.Map:
		return m.appendAvroMap(dst, s, v)
	default:
		dst = binary.AppendVarint(dst, v.Int())
	}
	return dst, nil
}

func (m Mapping) appendAvroParts(dst []byte, s *connectdata.Scratch, v connectdata.Value) (_ []byte, err error) {
	start, count, isArray := len(dst), 0, v.Schema.Type == connectdata.Array
	if isArray {
		dst = avroWriter.Begin(dst, wire.Array)
	}
	for _, part := range v.Parts() {
		if isArray {
			count++
		} else {
			part = m.field(part)
		}
		if dst, err = m.appendAvro(dst, s, part); err != nil {
			return dst, err
		}
	}
	if isArray {
		dst = avroWriter.End(dst, wire.Array, start, count)
	}
	return dst, nil
}

// appendAvroMap has the entries in the order of the HashMap that the converter copies them to.
func (m Mapping) appendAvroMap(dst []byte, s *connectdata.Scratch, v connectdata.Value) (_ []byte, err error) {
	type entry struct {
		key   []byte
		value connectdata.Value
	}
	var entries []entry
	for key, value := range v.Parts() {
		entries = append(entries, entry{key, value})
	}
	jdk.SortAsHashMap(entries, hashMapBuckets, func(e entry) string { return string(e.key) })
	start := len(dst)
	dst = avroWriter.Begin(dst, wire.Map)
	for _, e := range entries {
		dst, _ = avroWriter.String(dst, e.key)
		if dst, err = m.appendAvro(dst, s, e.value); err != nil {
			return dst, err
		}
	}
	return avroWriter.End(dst, wire.Map, start, len(entries)), nil
}

// hashMapBuckets is how many a new HashMap has.
const hashMapBuckets = 16
