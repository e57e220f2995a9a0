package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"

	"tailrace/internal/format/schema"
)

// KeyValue is the value of a key's field, which is text or a long.
type KeyValue struct {
	Text string
	Long int64
}

// IsRecord reports whether a key is in one of the encodings, and not Extended JSON.
func IsRecord(key []byte) bool {
	return len(key) > HeaderSize && key[0] == 0 || bytes.HasPrefix(key, []byte(`{"schema":{"type":"struct"`))
}

// ReadKey reads back a record whose fields are text and longs that are never null, as those of a key
// are. It returns them by name, or nil if data is no such record.
func (e *Encoding) ReadKey(data []byte, record *schema.Type) map[string]KeyValue {
	if _, isJSON := e.Writer.(*jsonWriter); isJSON {
		return readJSONKey(data, record)
	}
	values := map[string]KeyValue{}
	for i, f := range record.Fields {
		data = data[min(len(e.Writer.Field(&record.Fields[i]).Present), len(data)):]
		unsigned, size := binary.Uvarint(data)
		n := int64(unsigned)
		if e == Avro {
			n, size = binary.Varint(data)
		}
		if size <= 0 {
			return nil
		}
		data = data[size:]
		switch {
		case f.Type.Kind == schema.Long:
			values[f.Name] = KeyValue{Long: n}
		case n < 0 || n > int64(len(data)):
			return nil
		default:
			values[f.Name] = KeyValue{Text: string(data[:n])}
			data = data[n:]
		}
	}
	if len(data) > 0 {
		return nil
	}
	return values
}

func readJSONKey(data []byte, record *schema.Type) map[string]KeyValue {
	var members map[string]json.RawMessage
	err := json.Unmarshal(data, &members)
	values := map[string]KeyValue{}
	for _, f := range record.Fields {
		var value KeyValue
		if err == nil && f.Type.Kind == schema.Long {
			err = json.Unmarshal(members[f.Name], &value.Long)
		} else if err == nil {
			err = json.Unmarshal(members[f.Name], &value.Text)
		}
		values[f.Name] = value
	}
	if err != nil {
		return nil
	}
	return values
}
