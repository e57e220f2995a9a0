package connectdata

import (
	"cmp"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
)

const (
	textType      = `"string","optional":true`
	timestampType = `"int64","optional":true,"name":"org.apache.kafka.connect.data.Timestamp","version":1`
)

// connectTypes is the schema of each BSON type that has one, from its type on.
var connectTypes = map[bsoncore.Type]string{
	bsoncore.TypeNull: textType, bsoncore.TypeString: textType, bsoncore.TypeSymbol: textType,
	bsoncore.TypeJavaScript: textType, bsoncore.TypeObjectID: textType, bsoncore.TypeDecimal128: textType,
	bsoncore.TypeDateTime: timestampType, bsoncore.TypeTimestamp: timestampType,
	bsoncore.TypeDouble:  `"double","optional":true`,
	bsoncore.TypeBinary:  `"bytes","optional":true`,
	bsoncore.TypeInt32:   `"int32","optional":true`,
	bsoncore.TypeInt64:   `"int64","optional":true`,
	bsoncore.TypeBoolean: `"boolean","optional":true`,
	bsoncore.TypeRegex: `"struct","fields":[{"type":` + textType + `,"field":"regex"},{"type":` + textType + `,"field":"options"}],` +
		`"optional":true,"name":"io.debezium.mongodb.regex"`,
	bsoncore.TypeEmbeddedDocument: `"struct"`,
	bsoncore.TypeArray:            `"array"`,
}

// Root describes the outermost schema.
type Root struct {
	Name     string // of a struct; "" for none
	Optional bool
}

// AppendSchema appends the JSON of value's Connect schema.
func AppendSchema(dst []byte, value bsoncore.Value, root Root) ([]byte, error) {
	dst, err := shapeOf(value).appendSchema(dst, root)
	return append(dst, '}'), err
}

// appendSchema leaves the schema open for the name of its field.
func (s *shape) appendSchema(dst []byte, at Root) (_ []byte, err error) {
	if s == nil {
		s = &shape{kind: bsoncore.TypeString}
	}
	if s.mixed || connectTypes[s.kind] == "" {
		return dst, fmt.Errorf("%s has no Connect schema, because it mixes types in an array or has a type that Connect lacks: "+
			"add it to TAILRACE_FIELDS_EXCLUDE, or use the json converter", at.Name)
	}
	dst = append(append(dst, `{"type":`...), connectTypes[s.kind]...)
	switch s.kind {
	case bsoncore.TypeArray:
		dst, err = s.item.appendSchema(append(dst, `,"items":`...), at)
		return append(dst, `},"optional":true`...), err
	case bsoncore.TypeEmbeddedDocument:
		return s.appendStruct(dst, at)
	default:
		return dst, nil
	}
}

func (s *shape) appendStruct(dst []byte, at Root) (_ []byte, err error) {
	dst = append(dst, `,"fields":[`...)
	for i, f := range s.fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		// Java spells the missing name of a key's schema as "null".
		dst, err = f.appendSchema(dst, Root{Name: cmp.Or(at.Name, "null") + "." + string(f.name), Optional: true})
		if err != nil {
			return dst, err
		}
		dst = append(extjson.Jackson.AppendQuoted(append(dst, `,"field":`...), f.name), '}')
	}
	dst = fmt.Appendf(dst, `],"optional":%t`, at.Optional)
	if at.Name != "" && len(s.fields) > 0 {
		dst = extjson.Jackson.AppendQuoted(append(dst, `,"name":`...), []byte(at.Name))
	}
	return dst, nil
}
