package migrate

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/source"
)

// longestVariable is Linux's limit for one entry of a process's environment.
const longestVariable = 128 << 10

// pipeline translates a user's stages. A $project must keep the needed fields of an event.
func (t *translation) pipeline(option string, needed ...string) []bson.Raw {
	const opening = `{"stages":`
	text := t.take(option)
	if text == "" {
		return nil
	}
	if len(text) > longestVariable {
		t.refuse(option, "it is longer than the 128 KiB that an environment variable can hold: list the collections in TAILRACE_WATCH with patterns")
		return nil
	}
	var read struct{ Stages []bson.Raw }
	line, err := readShellJSON(opening+text+"}", &read)
	if err == nil {
		line = line[len(opening) : len(line)-1]
		err = new(source.Pipeline).UnmarshalText([]byte(line))
	}
	if err != nil {
		t.refuse(option, "it is not a pipeline that Tailrace reads: %v", err)
		return nil
	}
	for i, stage := range read.Stages {
		if fault := stageFault(stage.Index(0), needed); fault != "" {
			t.refuse(option, "stage %d %s", i+1, fault)
		}
	}
	if len(read.Stages) > 0 {
		t.set(option, "PIPELINE", line)
	}
	return read.Stages
}

// stageFault says why a stage would give other records here, where topic, key
// and operation must come through every stage as they are.
func stageFault(stage bson.RawElement, needed []string) string {
	body, _ := stage.Value().DocumentOK()
	var touched []string
	switch stage.Key() {
	case "$replaceRoot", "$replaceWith":
		if !strings.Contains(string(stage), "$$ROOT") {
			return "replaces the event, from which Tailrace takes the topic and the key"
		}
	case "$unset":
		for _, path := range listOf(stage.Value()) {
			name, _ := path.StringValueOK()
			touched = append(touched, name)
		}
	case "$project":
		if source.Includes(body) {
			if missing := leftOut(stage, needed...); len(missing) > 0 {
				return "leaves out " + strings.Join(missing, ", ") + ", which Tailrace's events always have: add them if your consumers allow it"
			}
			return ""
		}
		fallthrough
	case "$set", "$addFields":
		for _, field := range fieldsOf(body) {
			touched = append(touched, field.Key())
		}
	}
	for _, path := range touched {
		if top, _, _ := strings.Cut(path, "."); top == "ns" || top == "operationType" || top == "documentKey" {
			return "changes " + top + ", which Tailrace needs as it is"
		}
	}
	return ""
}

func isFalse(value bson.RawValue) bool {
	number, isNumber := value.AsInt64OK()
	truth, isBool := value.BooleanOK()
	return isBool && !truth || isNumber && number == 0
}

// leftOut returns those of an event's fields that a stage drops by listing others.
func leftOut(stage bson.RawElement, names ...string) []string {
	projection, _ := stage.Value().DocumentOK()
	if stage.Key() != "$project" || !source.Includes(projection) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		value := projection.Lookup(name)
		same, _ := value.StringValueOK()
		return (value.IsNumber() || value.Type == bson.TypeBoolean) && !isFalse(value) || same == "$"+name
	})
}

func fieldsOf(document bson.Raw) []bson.RawElement {
	fields, _ := document.Elements()
	return fields
}

// listOf returns an array's items, or any other value by itself.
func listOf(value bson.RawValue) []bson.RawValue {
	if array, ok := value.ArrayOK(); ok {
		values, _ := array.Values()
		return values
	}
	return []bson.RawValue{value}
}
