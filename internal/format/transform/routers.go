package transform

import (
	"errors"
	"strings"

	"tailrace/internal/format/connectdata"
)

// renamer gives a name that an expression matches its replacement.
type renamer struct {
	names connectdata.Memo[string, renamed]
}

type renamed struct {
	name    string // as it was, unless it matches
	matches bool
}

func (o *options) renamer(option, expression, replacementOption, replacement string) *renamer {
	pattern := o.pattern(option, expression)
	if pattern == nil {
		return nil
	}
	replace, err := pattern.Replacer(replacement)
	o.check(replacementOption, err)
	return &renamer{connectdata.Memo[string, renamed]{Make: func(name string) (renamed, error) {
		if !pattern.Matches(name) {
			return renamed{name, false}, nil
		}
		return renamed{replace(name), true}, nil
	}}}
}

func (n *renamer) rename(s *scratch, name string) renamed {
	result, _ := n.names.Of(s, name) // it cannot fail
	return result
}

func newRegexRouter(o *options) func(*scratch, *record) error {
	topics := o.renamer("regex", o.required("regex"), "replacement", o.text("replacement", ""))
	if !o.has("replacement") {
		o.required("replacement")
	}
	return func(s *scratch, r *record) error {
		r.Topic = topics.rename(s, r.Topic).name
		return nil
	}
}

func newTimestampRouter(o *options) func(*scratch, *record) error {
	template, format := o.text("topic.format", "${topic}-${timestamp}"), o.dateFormat("timestamp.format", "yyyyMMdd")
	return func(_ *scratch, r *record) error {
		if r.Time.IsZero() {
			return errors.New("the record has no timestamp")
		}
		r.Topic = strings.ReplaceAll(strings.ReplaceAll(template, "${topic}", r.Topic), "${timestamp}", string(format.Append(nil, r.Time.UnixMilli())))
		return nil
	}
}

func newLogicalTableRouter(o *options) func(*scratch, *record) error {
	topics := o.renamer("topic.regex", o.required("topic.regex"), "topic.replacement", o.required("topic.replacement"))
	adjustment := o.adjustment("schema.name.adjustment.mode")
	var origins *renamer
	if expression := o.text("key.field.regex", ""); expression != "" {
		origins = o.renamer("key.field.regex", expression, "key.field.replacement", o.required("key.field.replacement"))
	}
	var added []column
	if field := o.text("key.field.name", "__dbz__physicalTableIdentifier"); o.flag("key.enforce.uniqueness", true) {
		added = append(added, newColumn(field, requiredString, func(s *scratch, r *record, _ value) (value, error) {
			if origins == nil {
				return s.String(nil, r.Topic), nil
			}
			return s.String(nil, origins.rename(s, r.Topic).name), nil
		}))
	}
	keys := &connectdata.Memo[string, *reshape]{Make: func(topic string) (*reshape, error) {
		return newReshape(false, func(in *schema) (*schema, []column, error) {
			out := in.Basics()
			out.Optional = in.Optional
			out.Name = adjustment.SchemaName(topic + ".Key")
			return out, append(columnsOf(in), added...), nil
		}), nil
	}}
	return func(s *scratch, r *record) (err error) {
		to := topics.rename(s, r.Topic)
		if !to.matches || to.name == "" {
			return nil
		}
		if !r.Value.IsNull() && isEnvelope(r.Value) {
			return errors.New("it cannot rename the envelope of a MongoDB event, in Debezium either: put it after " + Unwrap + ", or use " + regexRouter)
		}
		key := value{}
		if !r.Key.IsNull() {
			rekey, _ := keys.Of(s, to.name) // it cannot fail
			key, err = rekey.apply(s, r, r.Key)
		}
		r.Key = key
		r.Topic = to.name
		return err
	}
}

func (o *options) adjustment(option string) connectdata.Adjustment {
	return connectdata.Adjustment(o.choice(option, string(connectdata.NoAdjustment), string(connectdata.AvroNames), string(connectdata.AvroUnicodeNames)))
}
