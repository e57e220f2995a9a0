package migrate

import (
	"slices"
	"strings"

	"tailrace/internal/setting"
)

// take returns an option's value, or "", and counts the option as dealt with.
func (t *translation) take(option string) string {
	t.defined[option] = true
	defer delete(t.left, option)
	return t.left[option]
}

// assume gives the connector an option that it does not have yet.
func (t *translation) assume(option, value string) {
	if value != "" && t.left[option] == "" {
		t.options[option] = value
		t.left[option] = t.hide(value)
	}
}

// takeOr is take for an option to which an empty value means something.
func (t *translation) takeOr(option, unset string) string {
	if _, set := t.options[option]; !set {
		return unset
	}
	return t.take(option)
}

// takeKnown is take for an option whose value decides which settings there are.
func (t *translation) takeKnown(option string) string {
	value := t.take(option)
	if t.hides(value) {
		t.refuse(option, "its value decides the settings: put it in the placeholder's place")
		return ""
	}
	return value
}

// requireNames refuses an option that picks among collections whose names a placeholder hides.
func (t *translation) requireNames(option string) {
	if t.hides(t.watch.String()) {
		t.refuse(option, "it depends on the names in %s: put the placeholder's value in", t.watch)
	}
}

// choose returns an option's value as one of the choices spells it. The first is the default.
func (t *translation) choose(option string, choices ...string) string {
	value := t.takeKnown(option)
	if at := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) }); at >= 0 {
		return choices[at]
	}
	if value != "" {
		t.refuse(option, "%q is not reproduced, only %s", value, strings.Join(choices, ", "))
	}
	return choices[0]
}

func (t *translation) flag(option string) bool { return t.choose(option, "false", "true") == "true" }

// items splits one of Connect's lists.
func items(list string) (all setting.List) {
	_ = all.UnmarshalText([]byte(list)) // it takes any text
	return all
}
