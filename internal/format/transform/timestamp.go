package transform

import (
	"errors"
	"fmt"
	"math"
	"time"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/jdk"
)

// timestamps is a TimestampConverter.
type timestamps struct {
	target    string
	precision time.Duration
	format    jdk.DateFormat
}

var precisions = map[string]time.Duration{"seconds": time.Second, "milliseconds": time.Millisecond, "microseconds": time.Microsecond, "nanoseconds": time.Nanosecond}

func newTimestampConverter(o *options) partFunc {
	t := &timestamps{
		target:    o.choice("target.type", "", "string", "unix", "Date", "Time", "Timestamp"),
		precision: precisions[o.choice("unix.precision", "milliseconds", "seconds", "microseconds", "nanoseconds")],
		format:    o.dateFormat("format", ""),
	}
	if t.target == "string" {
		o.required("format")
	} else {
		o.check("format", t.format.CanParse())
	}
	name := o.text("field", "")
	if name == "" {
		return t.whole()
	}
	return o.reshape(func(in *schema) (*schema, []column, error) {
		out, columns := in.Basics(), columnsOf(in, name)
		out.Optional = in.Optional
		if at := indexOf(columns, name); at >= 0 {
			to, err := t.schemaFor(columns[at].Schema)
			if err != nil {
				return nil, nil, fmt.Errorf("the field %q: %w", name, err)
			}
			columns[at].Schema = to
			columns[at].fill = func(s *scratch, _ *record, in value) (value, error) { return t.convert(s, in, to) }
		}
		return out, columns, nil
	}).evenNull
}

func (t *timestamps) whole() partFunc {
	schemas := &connectdata.Memo[*schema, *schema]{Make: t.schemaFor}
	return func(s *scratch, _ *record, in value) (value, error) {
		if in.Schema == nil {
			return in, nil
		}
		to, err := schemas.Of(s, in.Schema)
		if err != nil {
			return in, err
		}
		return t.convert(s, in, to)
	}
}

func (t *timestamps) schemaFor(in *schema) (*schema, error) {
	switch {
	case !in.IsTemporal() && in.Type != connectdata.String && in.Type != connectdata.Int64:
		return nil, fmt.Errorf("it is of type %s, and a time is a string, an int64, a Date, a Time or a Timestamp", in.Describe())
	case t.target == "string":
		return &schema{Type: connectdata.String, Optional: in.Optional}, nil
	case t.target == "unix":
		return &schema{Type: connectdata.Int64, Optional: in.Optional}, nil
	}
	names := map[string]string{"Date": connectdata.DateName, "Time": connectdata.TimeName, "Timestamp": connectdata.TimestampName}
	return connectdata.Temporal(names[t.target], in.Optional), nil
}

func (t *timestamps) convert(s *scratch, in value, to *schema) (value, error) {
	if in.IsNull() {
		return value{Schema: to}, nil
	}
	millis, err := t.read(s, in)
	_, within := jdk.SplitDay(millis)
	switch t.target {
	case "string":
		return s.Text(to, func(dst []byte) []byte { return t.format.Append(dst, millis) }), err
	case "unix":
		millis = rescale(millis, time.Millisecond, t.precision)
	case "Date":
		millis -= within
	case "Time":
		millis = within
	}
	return s.Int(to, millis), err
}

func (t *timestamps) read(s *scratch, in value) (millis int64, err error) {
	switch {
	case in.Schema.IsTemporal():
		return in.Millis(), nil
	case in.Schema.Type == connectdata.Int64:
		return rescale(in.Int(), t.precision, time.Millisecond), nil
	case t.format == nil:
		return 0, errors.New("it is a string, and there is no format to read it by")
	}
	if err := t.format.CanParse(); err != nil {
		return 0, err
	}
	millis, ok := t.format.Parse(string(in.Text(s)), time.Now())
	if !ok {
		return 0, errors.New("the string does not match the format")
	}
	return millis, nil
}

// rescale is TimeUnit.convert, which rounds towards zero and stops at the limits of a long.
func rescale(n int64, from, to time.Duration) int64 {
	if from <= to {
		return n / int64(to/from)
	}
	factor := int64(from / to)
	switch {
	case n > math.MaxInt64/factor:
		return math.MaxInt64
	case n < -math.MaxInt64/factor:
		return math.MinInt64
	}
	return n * factor
}
