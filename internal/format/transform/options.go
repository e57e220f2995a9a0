package transform

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tailrace/internal/format/jdk"
	"tailrace/internal/setting"
)

// options are those of one transform or predicate. Its methods note the first
// fault and return something usable, so that a constructor needs no branch for errors.
type options struct {
	kind      *kind
	variant   string
	values    map[string]string
	predicate json.RawMessage

	hides bool // set by a transform that masks or removes fields
	fault *Error
}

func (o *options) refuse(option, text string, values ...any) {
	o.check(option, fmt.Errorf(text, values...))
}

func (o *options) check(option string, err error) {
	if err != nil {
		o.fault = cmp.Or(o.fault, &Error{Option: option, Err: err})
	}
}

func (o *options) has(option string) bool {
	_, given := o.values[option]
	return given
}

// text returns an option trimmed, as Connect trims it.
func (o *options) text(option, unset string) string {
	if !o.has(option) {
		return unset
	}
	if strings.Contains(o.values[option], "\x00") {
		o.refuse(option, "it holds a zero byte")
	}
	return jdk.Trim(o.values[option])
}

func (o *options) required(option string) string {
	text := o.text(option, "")
	if text == "" {
		o.refuse(option, "it is required")
	}
	return text
}

func (o *options) flag(option string, unset bool) bool {
	on := setting.Bool(unset)
	if o.has(option) {
		o.check(option, on.UnmarshalText([]byte(o.values[option])))
	}
	return bool(on)
}

// choice returns an option as one of the choices spells it. The first is the default, and "" there means that there is none.
func (o *options) choice(option string, choices ...string) string {
	text := o.text(option, choices[0])
	if at := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) }); at >= 0 && text != "" {
		return choices[at]
	}
	o.refuse(option, "%q is not one of %s", text, strings.TrimPrefix(strings.Join(choices, ", "), ", "))
	return choices[0]
}

// list keeps repeated items, since two lists may pair up.
func (o *options) list(option string) (items []string) {
	for item := range strings.SplitSeq(o.text(option, ""), ",") {
		if item = jdk.Trim(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (o *options) requiredList(option string) []string {
	items := o.list(option)
	if len(items) == 0 {
		o.refuse(option, "it is required")
	}
	return items
}

// pairedLists reads the fields and the headers that a transform moves or copies between.
func (o *options) pairedLists() (fields, headers []string, moves bool) {
	fields = o.requiredList("fields")
	headers = o.requiredList("headers")
	if len(fields) != len(headers) {
		o.refuse("headers", "it must have as many names as fields has")
	}
	return fields, headers, o.choice("operation", "", "move", "copy") == "move"
}

// pattern returns nil after a fault.
func (o *options) pattern(option, expression string) *jdk.Pattern {
	pattern, err := jdk.Compile(expression)
	o.check(option, err)
	return pattern
}

func (o *options) dateFormat(option, unset string) jdk.DateFormat {
	format, err := jdk.NewDateFormat(o.text(option, unset))
	o.check(option, err)
	return format
}
