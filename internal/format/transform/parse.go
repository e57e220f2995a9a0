package transform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	mostSteps = 500
	example   = `[{"type":"ExtractField$Key","field":"id"}]`
)

// Error is a fault in the options of one transform, or of its predicate.
type Error struct {
	Step      int // from 0
	Predicate bool
	Option    string
	Err       error
}

func (e *Error) Error() string {
	if e.Predicate {
		return fmt.Sprintf("the predicate of transform %d: %s: %v", e.Step+1, e.Option, e.Err)
	}
	return fmt.Sprintf("transform %d: %s: %v", e.Step+1, e.Option, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

type object = map[string]json.RawMessage

// UnmarshalText reads a JSON list with an object for each transform: its type,
// its options under Connect's names, and perhaps a predicate and negate.
func (c *Chain) UnmarshalText(text []byte) error {
	text = bytes.Trim(text, ", \t\r\n")
	if bytes.HasPrefix(text, []byte("{")) {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	var objects []object
	if err := json.Unmarshal(withoutTrailingCommas(text), &objects); err != nil {
		return fmt.Errorf("it is not a JSON list of transforms such as %s: %w", example, err)
	}
	if len(objects) > mostSteps {
		return fmt.Errorf("it has more than %d transforms", mostSteps)
	}
	*c = Chain{text: string(text)}
	for i, given := range objects {
		next, fault := parseStep(given)
		if fault != nil {
			fault.Step = i
			return fault
		}
		next.name = fmt.Sprintf("transform %d (%s)", i+1, next.name)
		c.steps = append(c.steps, next)
	}
	return nil
}

// withoutTrailingCommas drops each comma that a closing bracket follows, outside strings.
func withoutTrailingCommas(text []byte) (clean []byte) {
	quoted, escaped := false, false
	for i, b := range text {
		if b == ',' && !quoted {
			if next := bytes.TrimSpace(text[i+1:]); len(next) > 0 && (next[0] == ']' || next[0] == '}') {
				continue
			}
		}
		quoted = quoted != (b == '"' && !escaped)
		escaped = b == '\\' && !escaped
		clean = append(clean, b)
	}
	return clean
}

func parseStep(given object) (next step, fault *Error) {
	o := readOptions(given, "predicate", "negate")
	if o.fault != nil {
		return next, o.fault
	}
	next = step{name: o.kind.name + o.variant, kind: o.kind}
	switch {
	case o.kind.whole != nil:
		next.apply = o.kind.whole(o)
	case o.kind.predicate != nil:
		o.refuse("type", "%s is a predicate, so it goes in a transform's predicate", o.kind.name)
	case o.variant == "":
		o.refuse("type", "write %[1]s$Key or %[1]s$Value, or %[1]s.Key or %[1]s.Value where $ would be expanded", o.kind.name)
	default:
		next.apply = onPart(o.kind.part(o), o.variant == keyVariant)
	}
	next.hides = o.hides
	negate := o.flag("negate", false)
	if o.predicate == nil && negate {
		o.refuse("negate", "it needs a predicate")
	}
	if o.predicate == nil || o.fault != nil {
		return next, o.fault
	}
	next.when, fault = parsePredicate(o.predicate, negate)
	if fault != nil {
		fault.Predicate = true
	}
	return next, fault
}

func onPart(transform partFunc, key bool) func(*scratch, *record) error {
	return func(s *scratch, r *record) (err error) {
		part := &r.Value
		if key {
			part = &r.Key
		}
		*part, err = transform(s, r, *part)
		return err
	}
}

// parsePredicate takes an object, or only the type of a predicate without options.
func parsePredicate(text json.RawMessage, negate bool) (predicate, *Error) {
	var given object
	if json.Unmarshal(text, &given) != nil {
		given = object{"type": text}
	}
	o := readOptions(given)
	if o.fault == nil && o.kind.predicate == nil {
		o.refuse("type", "%s is not a predicate", o.kind.name)
	}
	if o.fault != nil {
		return nil, o.fault
	}
	test := o.kind.predicate(o)
	return func(s *scratch, r *record) bool { return test(s, r) != negate }, o.fault
}

// readOptions finds an object's kind, and refuses options that neither it nor also has.
func readOptions(given object, also ...string) *options {
	o := &options{values: map[string]string{}}
	for _, typed := range slices.Sorted(maps.Keys(given)) {
		name := strings.ToLower(strings.TrimSpace(typed))
		if string(given[typed]) == "null" {
			continue
		}
		text, err := optionText(given[typed])
		if name == "predicate" {
			o.predicate = given[typed]
		} else if _, repeated := o.values[name]; err != nil || repeated {
			o.refuse(name, "give it once, as text, a number, true, false, or a list of those")
		}
		o.values[name] = text
	}
	class := o.required("type")
	delete(o.values, "type")
	if o.kind, o.variant = findKind(class); o.kind == nil {
		o.refuse("type", "%q is not one of %s, and Tailrace runs no Java class or script: %s", class, strings.Join(Types(), ", "), Advice(class))
		return o
	}
	known := append(strings.Fields(o.kind.options), also...)
	for _, name := range slices.Sorted(maps.Keys(o.values)) {
		if !slices.Contains(known, name) {
			o.refuse(name, "%s has no such option, only %s", o.kind.name, strings.Join(append([]string{"type"}, known...), ", "))
		}
	}
	return o
}

// optionText returns an option's value as Connect would have it, with commas between the items of a list.
func optionText(raw json.RawMessage) (text string, err error) {
	var list []json.RawMessage
	if json.Unmarshal(raw, &list) != nil {
		list = []json.RawMessage{raw}
	}
	items := make([]string, len(list))
	for i, item := range list {
		switch {
		case json.Unmarshal(item, &items[i]) == nil:
		case item[0] == '{' || item[0] == '[':
			return "", errors.New("it is nested")
		default:
			items[i] = string(item)
		}
	}
	return strings.Join(items, ","), nil
}
