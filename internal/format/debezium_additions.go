package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/setting"
)

// origin is what the envelope would say of an event that is unwrapped.
type origin struct {
	prefix    string
	namespace change.Namespace
	op        [1]byte
	now, at   time.Time
	ordinal   int64
}

func (o *origin) read(event *change.Event) {
	var server eventFacts
	o.now = time.Now()
	o.op[0] = debeziumOp(event.Op)
	o.at, o.ordinal = sourceTime(event, &server, o.now)
}

// envelopeField appends one of the envelope's fields under a name.
type envelopeField func(dst []byte, name string, o *origin) []byte

var envelopeFields = map[string]envelopeField{
	"op": func(dst []byte, name string, o *origin) []byte {
		return bsoncore.AppendStringElement(dst, name, string(o.op[:]))
	},
	"ts_ms":             longField(func(o *origin) int64 { return o.now.UnixMilli() }),
	"source.version":    textField(func(*origin) string { return debeziumVersion }),
	"source.connector":  textField(func(*origin) string { return "mongodb" }),
	"source.name":       textField(func(o *origin) string { return o.prefix }),
	"source.db":         textField(func(o *origin) string { return o.namespace.Database }),
	"source.collection": textField(func(o *origin) string { return o.namespace.Collection }),
	"source.ts_ms":      longField(func(o *origin) int64 { return o.at.UnixMilli() }),
	"source.ts_us":      longField(func(o *origin) int64 { return o.at.UnixMicro() }),
	"source.ts_ns":      longField(func(o *origin) int64 { return o.at.UnixNano() }),
	"source.ord": func(dst []byte, name string, o *origin) []byte {
		return bsoncore.AppendInt32Element(dst, name, int32(o.ordinal))
	},
}

func textField(value func(*origin) string) envelopeField {
	return func(dst []byte, name string, o *origin) []byte {
		return bsoncore.AppendStringElement(dst, name, value(o))
	}
}

func longField(value func(*origin) int64) envelopeField {
	return func(dst []byte, name string, o *origin) []byte {
		return bsoncore.AppendInt64Element(dst, name, value(o))
	}
}

// Additions is the unwrap transform's add.fields or add.headers, as path=name.
type Additions []addition

type addition struct{ path, name string }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Additions) UnmarshalText(text []byte) error {
	var items setting.List
	err := items.UnmarshalText(text)
	*a = nil
	for _, item := range items {
		path, name, _ := strings.Cut(item, "=")
		path = strings.TrimSpace(path)
		name = strings.TrimSpace(name)
		if name == "" {
			name = "__" + strings.ReplaceAll(path, ".", "_")
		}
		if envelopeFields[path] == nil {
			return fmt.Errorf("%q is not one of %s", path, strings.Join(slices.Sorted(maps.Keys(envelopeFields)), ", "))
		}
		if a.has([]byte(name)) || strings.Contains(name, "\x00") {
			return fmt.Errorf("the name %q is repeated or malformed", name)
		}
		*a = append(*a, addition{path, name})
	}
	return err
}

func (a Additions) has(name []byte) bool {
	return slices.ContainsFunc(a, func(added addition) bool { return added.name == string(name) })
}

func (a Additions) only(path string) Additions {
	return slices.DeleteFunc(slices.Clone(a), func(added addition) bool { return added.path != path })
}

func (a Additions) appendFields(dst []byte, o *origin) []byte {
	for _, added := range a {
		dst = envelopeFields[added.path](dst, added.name, o)
	}
	return dst
}

func (a Additions) addHeaders(out *Output, o *origin) {
	for _, added := range a {
		field := bsoncore.Element(out.keep(envelopeFields[added.path](out.bytes, added.name, o)))
		out.header(added.name, connectHeader(out, field.Value()))
	}
}
