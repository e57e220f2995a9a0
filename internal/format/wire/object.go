package wire

import (
	"strconv"
	"strings"

	"tailrace/internal/extjson"
)

// object is the members of a JSON object in a schema, in the order in which people read them.
type object []string

func (o object) with(name, json string) object { return append(o, quote(name)+":"+json) }

// withText leaves out an empty text.
func (o object) withText(name, text string) object {
	if text == "" {
		return o
	}
	return o.with(name, quote(text))
}

func (o object) withNumber(name string, n int) object { return o.with(name, strconv.Itoa(n)) }

func (o object) String() string { return "{" + strings.Join(o, ",") + "}" }

func ofType(name string) object { return object{}.withText("type", name) }

func quote(text string) string { return string(extjson.Minimal.AppendQuoted(nil, []byte(text))) }

// list returns a JSON array of what json makes of each item.
func list[T any](items []T, json func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = json(item)
	}
	return "[" + strings.Join(texts, ",") + "]"
}
