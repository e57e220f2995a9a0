package migrate

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// table says what becomes of the options that need no code. In a list of names,
// which spaces separate, a final * stands for any ending. The first row wins.
type table struct {
	same     []same
	fixed    []fixed
	checked  []remarked
	obsolete []remarked
}

// same is an option with a variable of the same meaning.
type same struct {
	option, variable string
	convert          func(string) string // nil keeps the value; "" leaves the default
}

// fixed is options that change the output, unless they have the one value that is reproduced.
type fixed struct{ options, only, why string }

type remarked struct{ options, why string }

// apply deals with the table's options, whose names start with prefix.
func (t *translation) apply(prefix string, table table) {
	for _, row := range table.same {
		if option := prefix + row.option; t.left[option] != "" && row.convert == nil {
			t.set(option, row.variable, t.take(option))
		} else if value := t.takeKnown(option); value != "" {
			t.set(option, row.variable, row.convert(value))
		}
	}
	for _, row := range table.fixed {
		for _, option := range t.leftOf(prefix, row.options) {
			if !strings.EqualFold(t.take(option), row.only) {
				t.refuse(option, "%s", row.why)
			}
		}
	}
	for _, row := range table.checked {
		for _, option := range t.leftOf(prefix, row.options) {
			t.take(option)
			t.check(option, "%s", row.why)
		}
	}
	for _, row := range table.obsolete {
		t.dismiss(prefix, row.options, row.why)
	}
}

func (t *translation) dismiss(prefix, options, why string) {
	for _, option := range t.leftOf(prefix, options) {
		t.take(option)
		t.obsolete(option, why)
	}
}

// leftOf returns the options in a list of names that have not been dealt with.
func (t *translation) leftOf(prefix, names string) (options []string) {
	for name := range strings.FieldsSeq(names) {
		start, open := strings.CutSuffix(prefix+name, "*")
		if !open {
			t.defined[start] = true
		}
		for option := range maps.Keys(t.left) {
			if option == start || open && strings.HasPrefix(option, start) {
				options = append(options, option)
			}
		}
	}
	slices.Sort(options)
	return slices.Compact(options)
}

func milliseconds(value string) string {
	if value == "0" {
		return ""
	}
	return value + "ms"
}

// topicConfig translates the settings that Connect gives the topics of its default group.
func (t *translation) topicConfig() {
	const prefix = "topic.creation.default."
	var all []string
	for _, option := range t.leftOf(prefix, "cleanup.policy retention.* delete.retention.ms segment.* compression.type min.* max.* message.timestamp.*") {
		all = append(all, option[len(prefix):]+"="+t.takeKnown(option))
	}
	t.set(prefix+"*", "TOPIC_CONFIG", strings.Join(all, ","))
}

// unlessBrokers drops the -1 that leaves a choice to the broker.
func unlessBrokers(value string) string {
	if number, err := strconv.Atoi(value); err == nil && number < 0 {
		return ""
	}
	return value
}

func exactlyOnce(value string) string {
	if strings.EqualFold(value, "required") {
		return "exactly-once"
	}
	return ""
}
