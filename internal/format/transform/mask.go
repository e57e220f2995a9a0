package transform

import (
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/connectdata"
)

func newMaskField(o *options) partFunc {
	names, mask := o.requiredList("fields"), partFunc(emptied)
	o.hides = true
	if o.has("replacement") {
		mask = replacedBy(o.required("replacement"))
	}
	return o.reshape(func(in *schema) (*schema, []column, error) {
		out, columns := *in, columnsOf(in, names...)
		out.Fields = nil
		for i, c := range columns {
			if slices.Contains(names, c.Name) {
				columns[i].fill = unlessNull(mask)
			}
		}
		return &out, columns, nil
	}).apply
}

func unlessNull(fill partFunc) partFunc {
	return func(s *scratch, r *record, in value) (value, error) {
		if in.IsNull() {
			return in, nil
		}
		return fill(s, r, in)
	}
}

func emptied(s *scratch, _ *record, in value) (value, error) {
	switch of := in.Schema; {
	case of.Type == connectdata.String:
		return s.String(of, ""), nil
	case of.Type == connectdata.Boolean:
		return s.Bool(of, false), nil
	case of.Type == connectdata.Array || of.Type == connectdata.Map:
		return s.Array(of), nil
	case of.Type.IsFloat():
		return s.Float(of, 0), nil
	case of.Type.Bits() > 0:
		return s.Int(of, 0), nil
	case of.IsDecimal():
		zero, _ := bson.ParseDecimal128("0")
		return decimalValue(s, of, zero), nil
	}
	return in, fmt.Errorf("a value of type %s cannot be masked", in.Schema.Describe())
}

func decimalValue(s *scratch, of *schema, number bson.Decimal128) value {
	high, low := number.GetBytes()
	return value{Schema: of, BSON: s.Keep(bsoncore.TypeDecimal128, bsoncore.AppendDecimal128(s.Free(), high, low))}
}

func replacedBy(replacement string) partFunc {
	number, isNumber := parseDecimal(replacement)
	return func(s *scratch, _ *record, in value) (value, error) {
		switch of := in.Schema; {
		case of.Type == connectdata.String:
			return s.String(of, replacement), nil
		case of.IsTemporal() || of.Type.Bits() == 0 && !of.IsDecimal():
			return in, fmt.Errorf("a value of type %s takes no replacement", of.Describe())
		case !isNumber:
			return in, fmt.Errorf("it is of type %s, and the replacement is not a number", of.Describe())
		case of.IsDecimal():
			return decimalValue(s, of, number.exact), nil
		case of.Type.IsFloat():
			return s.Float(of, number.double), nil
		default:
			return s.Int(of, number.integer(of.Type.Bits())), nil
		}
	}
}
