package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"tailrace/internal/format/transform"
)

const unwrapClass = "io.debezium.connector.mongodb.transforms." + transform.Unwrap

// transformTables have the options that a class defines, and that TRANSFORMS has no use for.
var transformTables = map[string]table{
	transform.Unwrap: {obsolete: []remarked{{"route.by.field replace.null.with.default drop.fields.*", whyNoEffect}}},
	transform.OutboxRouter: {
		checked:  []remarked{{"tracing.*", "Tailrace adds no tracing headers; collection.fields.additional.placement can copy a field into one"}},
		obsolete: []remarked{{"collection.field.event.type", whyNoEffect}},
	},
	"ByLogicalTableRouter": {obsolete: []remarked{{"logical.table.cache.size", whyNoEffect}}},
}

// formerFieldLists are the names that ReplaceField's options had as well before Kafka 4.
var formerFieldLists = [][2]string{{"blacklist", "exclude"}, {"whitelist", "include"}}

// transforms translates the chain into TRANSFORMS, which takes each class's options under their own names.
func (t *translation) transforms() {
	var steps []string
	predicates, listed := map[string]string{}, items(t.takeKnown("predicates"))
	for _, alias := range items(t.takeKnown("transforms")) {
		prefix, refusals := "transforms."+alias+".", len(t.refusals)
		predicate, negate := t.takeKnown(prefix+"predicate"), t.flag(prefix+"negate")
		step := t.transformObject(prefix)
		switch {
		case predicate == "":
		case !slices.Contains(listed, predicate):
			t.refuse(prefix+"predicate", "predicates does not list %s", predicate)
		case predicates[predicate] == "":
			predicates[predicate] = t.transformObject("predicates."+predicate+".") + "}"
			fallthrough
		default:
			step += `,"predicate":` + predicates[predicate]
			if negate {
				step += `,"negate":true`
			}
		}
		steps = append(steps, step+"}")
		if fault, found := errors.AsType[*transform.Error](new(transform.Chain).UnmarshalText([]byte(step + "}"))); found && len(t.refusals) == refusals {
			if fault.Predicate {
				prefix = "predicates." + predicate + "."
			}
			t.refuse(prefix+fault.Option, "%v", fault.Err)
		}
	}
	if len(steps) > 0 {
		t.set("transforms", "TRANSFORMS", "["+strings.Join(steps, ",")+"]")
	}
}

// transformObject returns a transform's or a predicate's JSON, without the closing brace.
func (t *translation) transformObject(prefix string) string {
	class := t.takeKnown(prefix + "type")
	name, options := transform.Describe(class)
	if name == "" {
		t.refuse(prefix+"type", "%s is not reproduced; %s: %s", cmp.Or(class, "a class without a name"), whyJava, transform.Advice(class))
		t.dismiss(prefix, "*", whyNoEffect)
		return "{"
	}
	for _, names := range formerFieldLists {
		if former, present := prefix+names[0], prefix+names[1]; strings.HasPrefix(name, "ReplaceField") && t.left[former] != "" && t.left[present] == "" {
			t.check(former, "it is taken for %s, as Kafka before 4.0 takes it; if the worker is newer it has no effect, so remove it and migrate again", names[1])
			t.assume(present, t.takeKnown(former))
		}
	}
	if name == "InsertHeader" || strings.HasPrefix(name, "HeaderFrom") {
		t.apply("", table{fixed: []fixed{{"header.converter", "org.apache.kafka.connect.storage.SimpleHeaderConverter", "headers are written as SimpleHeaderConverter does"}}})
	}
	object := `{"type":` + quoted(name)
	for _, option := range options {
		_, given := t.options[prefix+option]
		if value := t.take(prefix + option); value != "" || given && takesEmpty(option) {
			object += "," + quoted(option) + ":" + quoted(value)
		}
	}
	t.apply(prefix, transformTables[name])
	t.dismiss(prefix, "plugin.version", whyNoEffect)
	t.ignoreRest(prefix)
	return object
}

// takesEmpty reports whether an empty value differs from none.
func takesEmpty(option string) bool {
	return slices.ContainsFunc([]string{"prefix", "delimiter", "replacement", "static.value", "value.literal"}, func(ending string) bool {
		return strings.HasSuffix(option, ending)
	})
}

// quoted leaves < and > as they are, which regular expressions use.
func quoted(text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSpace(out.String())
}

// isOutbox reports whether every record goes through the outbox router.
func (t *translation) isOutbox() bool {
	var chain transform.Chain
	return chain.UnmarshalText([]byte(t.variable("TRANSFORMS").Value)) == nil && chain.IsOutbox()
}
