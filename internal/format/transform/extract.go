package transform

import (
	"errors"
	"strings"

	"tailrace/internal/format/connectdata"
)

func newExtractField(o *options) partFunc {
	name, defaults := o.required("field"), o.flag(nullOption, true)
	path := []string{name}
	if o.choice("field.syntax.version", "V1", "V2") == "V2" {
		var err error
		path, err = splitPath(name)
		o.check("field", err)
	}
	return func(s *scratch, _ *record, in value) (value, error) {
		for i, step := range path {
			switch {
			case in.Schema == nil:
				return in, nil
			case in.Schema.Type != connectdata.Struct:
				return in, notAStruct(in.Schema)
			case in.Schema.Schemaless:
				in = withoutSchema(s, in.Field(step))
			case in.Schema.Index(step) < 0:
				return in, noField(name)
			case !in.IsNull() && (defaults || i < len(path)-1):
				in = in.Field(step).OrDefault()
			default:
				in = in.Field(step)
			}
		}
		return in, nil
	}
}

var schemaless = connectdata.Memo[*schema, *schema]{Make: func(in *schema) (*schema, error) {
	out := *in
	out.Schemaless = true
	return &out, nil
}}

func withoutSchema(s *scratch, in value) value {
	if in.IsNull() {
		return value{}
	}
	in.Schema, _ = schemaless.Of(s, in.Schema) // it cannot fail
	return in
}

// splitPath reads a path of syntax V2: names between dots, or in backticks if they hold dots.
func splitPath(path string) (steps []string, err error) {
	for rest, more := path, true; more; {
		var step string
		if quoted, isQuoted := strings.CutPrefix(rest, "`"); isQuoted {
			step, rest, more, err = cutQuoted(quoted)
		} else {
			step, rest, more = strings.Cut(rest, ".")
		}
		steps = append(steps, step)
	}
	return steps, err
}

// cutQuoted reads up to the backtick that ends the path, or that a dot follows. A backslash before one keeps it in the name.
func cutQuoted(text string) (step, rest string, more bool, err error) {
	for {
		before, after, dotted := strings.Cut(text, "`.")
		if !dotted {
			before, dotted = strings.CutSuffix(text, "`")
			if !dotted || strings.HasSuffix(before, `\`) {
				return "", "", false, errors.New("it has a backtick that is not closed")
			}
			return step + before, "", false, nil
		}
		before, escaped := strings.CutSuffix(before, `\`)
		if !escaped {
			return step + before, after, true, nil
		}
		step += before + "`."
		text = after
	}
}
