package transform

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/jdk"
)

func addHeader(r *record, name string, v value) {
	r.Headers = append(r.Headers, connectdata.Header{Name: name, Value: v})
}

func dropHeaders(r *record, names []string) {
	r.Headers = slices.DeleteFunc(r.Headers, func(h connectdata.Header) bool { return slices.Contains(names, h.Name) })
}

func newDropHeaders(o *options) func(*scratch, *record) error {
	names := o.requiredList("headers")
	return func(_ *scratch, r *record) error {
		dropHeaders(r, names)
		return nil
	}
}

func newInsertHeader(o *options) func(*scratch, *record) error {
	name := o.required("header")
	if !o.has("value.literal") {
		o.required("value.literal")
	}
	literal, err := parseLiteral(o.text("value.literal", ""))
	o.check("value.literal", err)
	return func(_ *scratch, r *record) error {
		addHeader(r, name, literal)
		return nil
	}
}

// temporalStart is how the literals begin that Connect may read as a date or a time, however leniently.
var temporalStart = regexp.MustCompile(`^\d+(-\s*-?\d+-\s*-?\d|\\?:\s*-?\d+\\?:\s*-?\d+\.)`)

// parseLiteral guesses a literal's type as Connect's Values.parseString does, which changes the text of some.
func parseLiteral(text string) (value, error) {
	s := new(scratch)
	token := text // Connect reads a number up to the first delimiter, and forgets the rest
	if end := strings.IndexAny(text, `:,{}[]"`); end >= 0 {
		token = jdk.Trim(text[:end])
	}
	for name, layout := range map[string]string{connectdata.DateName: time.DateOnly, connectdata.TimestampName: "2006-01-02T15:04:05.000Z"} {
		if at, err := time.Parse(layout, text); err == nil && at.Year() >= 1970 {
			return s.Int(connectdata.Temporal(name, false), at.UnixMilli()), nil
		}
	}
	number, isNumber := parseDecimal(token)
	switch {
	case text == "null":
		return value{}, nil
	case text == "true" || text == "false":
		return s.Bool(&schema{Type: connectdata.Boolean}, text == "true"), nil
	case strings.IndexAny(text, "[{") == 0 || temporalStart.MatchString(text):
		return value{}, errors.New("a literal that Connect would read as a list, a map or a time is not reproduced")
	case !decimalText.MatchString(token) || token[0] == '.':
		return s.String(requiredString, text), nil
	case number.whole:
		at := slices.IndexFunc(integers, func(of connectdata.Type) bool { return number.integer(of.Bits()) == number.long })
		return s.Int(&schema{Type: integers[at]}, number.long), nil
	case isNumber && strings.Contains(token, ".") && max(number.double, -number.double) < 1e18:
		f, _ := jdk.ParseFloat(token, 32)
		return s.Float(&schema{Type: connectdata.Float32}, f), nil
	}
	return value{}, errors.New("a number of this size or form is not reproduced")
}

var integers = []connectdata.Type{connectdata.Int8, connectdata.Int16, connectdata.Int32, connectdata.Int64}

func newHeaderFrom(o *options) partFunc {
	fields, headers, moves := o.pairedLists()
	rest := o.reshape(func(in *schema) (*schema, []column, error) {
		return in.Basics(), slices.DeleteFunc(columnsOf(in), func(c column) bool { return slices.Contains(fields, c.Name) }), nil
	})
	return func(s *scratch, r *record, in value) (value, error) {
		if in.IsNull() {
			return in, errNull
		}
		if in.Schema.Type != connectdata.Struct {
			return in, notAStruct(in.Schema)
		}
		for i, name := range fields {
			field := in.Field(name)
			if field.Schema == nil && !in.Schema.Schemaless {
				return in, noField(name)
			}
			if rest.defaults {
				field = field.OrDefault()
			}
			addHeader(r, headers[i], field)
		}
		if !moves {
			return in, nil
		}
		return rest.apply(s, r, in)
	}
}

func newHeaderToValue(o *options) func(*scratch, *record) error {
	fields, headers, moves := o.pairedLists()
	if slices.ContainsFunc(fields, func(name string) bool { return strings.Contains(name, ".") }) {
		o.refuse("fields", "a field inside another is not reproduced")
	}
	// Each header has a reshape for each schema that it comes with.
	setters := make([]connectdata.Memo[*schema, *reshape], len(headers))
	for i := range setters {
		setters[i].Make = func(of *schema) (*reshape, error) { return fieldFromHeader(fields[i], headers[i], of), nil }
	}
	return func(s *scratch, r *record) (err error) {
		if r.Value.IsNull() {
			return nil
		}
		if r.Value.Schema.Type != connectdata.Struct {
			return notAStruct(r.Value.Schema)
		}
		for _, header := range r.Headers {
			if at := slices.Index(headers, header.Name); at >= 0 && header.Value.Schema != nil && err == nil {
				set, _ := setters[at].Of(s, header.Value.Schema) // it cannot fail
				r.Value, err = set.apply(s, r, r.Value)
			}
		}
		if moves {
			dropHeaders(r, headers)
		}
		return err
	}
}

// fieldFromHeader sets a field to the last header of some name, and adds the field if need be.
func fieldFromHeader(field, header string, of *schema) *reshape {
	fill := func(_ *scratch, r *record, last value) (value, error) {
		for _, h := range r.Headers {
			if h.Name == header {
				last = h.Value
			}
		}
		if !last.IsNull() && (last.Schema.Type != of.Type || last.Schema != of && (of.Items != nil || of.Fields != nil || of.Name != last.Schema.Name)) {
			return last, errHeaderType
		}
		return last, nil
	}
	return newReshape(true, func(in *schema) (*schema, []column, error) {
		columns := columnsOf(in)
		at := indexOf(columns, field)
		if at < 0 {
			return in.Basics(), append(columns, newColumn(field, of, fill)), nil
		}
		if old := columns[at].Schema; old != of && (old.Type != of.Type || old.Name != of.Name || of.Items != nil || of.Fields != nil) {
			return nil, nil, errHeaderType
		}
		columns[at].fill = fill
		return in.Basics(), columns, nil
	})
}

var errHeaderType = errors.New("a header does not have the type of the field that it would replace")
