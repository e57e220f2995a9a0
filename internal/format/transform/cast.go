package transform

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/jdk"
)

var castTypes = map[string]connectdata.Type{
	"int8": connectdata.Int8, "int16": connectdata.Int16, "int32": connectdata.Int32, "int64": connectdata.Int64,
	"float32": connectdata.Float32, "float64": connectdata.Float64, "boolean": connectdata.Boolean, "string": connectdata.String,
}

func newCast(o *options) partFunc {
	spec, targets := o.requiredList("spec"), map[string]connectdata.Type{}
	for _, item := range spec {
		field, name, named := strings.Cut(item, ":")
		if !named {
			name = item
		}
		target, known := castTypes[strings.ToLower(jdk.Trim(name))]
		if !known || !named && len(spec) > 1 {
			o.refuse("spec", "%q is not field:type, or a type by itself; the types are %s", item, strings.Join(slices.Sorted(maps.Keys(castTypes)), ", "))
		}
		if !named {
			return castWhole(target)
		}
		targets[jdk.Trim(field)] = target
	}
	return o.reshape(func(in *schema) (_ *schema, _ []column, err error) {
		out, columns := in.Basics(), columnsOf(in, slices.Sorted(maps.Keys(targets))...)
		out.Optional = in.Optional
		for i, c := range columns {
			if target, found := targets[c.Name]; found {
				to, err := castSchema(c.Schema, &schema{Type: target})
				if err != nil {
					return nil, nil, fmt.Errorf("the default of %q: %w", c.Name, err)
				}
				columns[i].Schema = to
				columns[i].fill = unlessNull(func(s *scratch, _ *record, in value) (value, error) { return cast(s, in, to) })
			}
		}
		return out, columns, nil
	}).unlessNull
}

func castWhole(target connectdata.Type) partFunc {
	schemas := &connectdata.Memo[*schema, *schema]{Make: func(in *schema) (*schema, error) {
		if in.IsTemporal() || in.IsDecimal() { // the name stays, and no longer fits
			return nil, fmt.Errorf("a %s can be cast only as a field of a struct", in.Describe())
		}
		return castSchema(in, &schema{Type: target, Name: in.Name, Version: in.Version, Parameters: in.Parameters, Schemaless: in.Schemaless})
	}}
	return unlessNull(func(s *scratch, _ *record, in value) (value, error) {
		to, err := schemas.Of(s, in.Schema)
		if err != nil {
			return in, err
		}
		return cast(s, in, to)
	})
}

// castSchema completes a new schema with what it keeps of the old one.
func castSchema(in, out *schema) (*schema, error) {
	out.Optional = in.Optional
	usual := value{Schema: in}.OrDefault()
	if usual.IsNull() {
		return out, nil
	}
	usual, err := cast(new(scratch), usual, out)
	out.Default = usual.BSON
	return out, err
}

func cast(s *scratch, in value, to *schema) (value, error) {
	switch from := in.Schema; {
	case from.Items != nil || from.Type == connectdata.Struct || from.Type == connectdata.Untyped:
	case to.Type == connectdata.String:
		return s.Text(to, func(dst []byte) []byte { return in.AppendText(dst, s) }), nil
	case from.Type == connectdata.String:
		return parseAs(s, in.Text(s), to)
	case from.IsDecimal():
		number, _ := parseDecimal(string(in.Text(s)))
		if to.Type == connectdata.Float32 {
			number.double, _ = strconv.ParseFloat(number.exact.String(), 32)
		}
		return castNumber(s, to, number.long, number.double), nil
	case from.Type == connectdata.Boolean && in.Bool():
		return castNumber(s, to, 1, 1), nil
	case from.Type == connectdata.Boolean:
		return castNumber(s, to, 0, 0), nil
	case from.Type.IsFloat():
		bits := to.Type.Bits()
		if bits == 0 {
			bits = 64
		}
		return castNumber(s, to, jdk.Truncate(in.Float(), bits), in.Float()), nil
	case from.Type.Bits() > 0 && to.Type == connectdata.Float32: // by way of a double it would be rounded twice
		return s.Float(to, float64(float32(in.Int()))), nil
	case from.Type.Bits() > 0:
		return castNumber(s, to, in.Int(), float64(in.Int())), nil
	}
	return in, fmt.Errorf("a value of type %s cannot be cast to %s", in.Schema.Describe(), to.Type)
}

// castNumber takes a number as Java's longValue and doubleValue give it.
func castNumber(s *scratch, to *schema, long int64, double float64) value {
	switch {
	case to.Type == connectdata.Boolean:
		return s.Bool(to, long != 0)
	case to.Type.IsFloat():
		return s.Float(to, double)
	default:
		return s.Int(to, jdk.Narrow(long, to.Type.Bits()))
	}
}

func parseAs(s *scratch, text []byte, to *schema) (value, error) {
	if to.Type == connectdata.Boolean {
		return s.Bool(to, bytes.EqualFold(text, []byte("true"))), nil
	}
	if to.Type.IsFloat() {
		if f, ok := jdk.ParseFloat(string(text), to.Type.Bits()); ok {
			return s.Float(to, f), nil
		}
	} else if n, err := strconv.ParseInt(string(text), 10, to.Type.Bits()); err == nil {
		return s.Int(to, n), nil
	}
	return value{}, fmt.Errorf("the string is not a number of type %s", to.Type)
}

// decimal is a BigDecimal of up to 34 digits.
type decimal struct {
	exact  bson.Decimal128
	long   int64 // the low bits of its whole part
	double float64
	whole  bool // it equals long
}

var decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func parseDecimal(text string) (number decimal, ok bool) {
	exact, err := bson.ParseDecimal128(text)
	if err != nil || !decimalText.MatchString(text) {
		return number, false
	}
	ratio, ok := new(big.Rat).SetString(exact.String())
	if !ok {
		return number, false
	}
	integer := new(big.Int).Quo(ratio.Num(), ratio.Denom())
	number = decimal{exact: exact, whole: ratio.IsInt() && integer.IsInt64()}
	number.long = int64(integer.And(integer, new(big.Int).SetUint64(math.MaxUint64)).Uint64())
	number.double, _ = ratio.Float64()
	return number, true
}

func (d decimal) integer(bits int) int64 { return jdk.Narrow(d.long, bits) }
