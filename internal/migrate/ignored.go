package migrate

import (
	"maps"
	"slices"
	"strings"

	"tailrace/internal/setting"
)

// ignore lists an option, if it is set, as one that the connector does not read.
func (t *translation) ignore(option, why string) {
	if t.left[option] != "" {
		t.Ignored = append(t.Ignored, Remark{option, why})
	}
	delete(t.left, option)
	delete(t.options, option)
}

// ignoreRest lists the options under a prefix that nothing has taken. Connect passes over an option
// that its owner does not define, so every one that it does define must have been dealt with.
func (t *translation) ignoreRest(prefix string) {
	var names []string
	for _, option := range slices.Sorted(maps.Keys(t.defined)) {
		if name, under := strings.CutPrefix(option, prefix); under {
			names = append(names, name)
		}
	}
	for _, option := range t.leftOf(prefix, "*") {
		if known := t.peer.releases; known.newest.precedes(t.version) {
			t.refuse(option, "%s %s has no such option, but %s may: remove it if it does not change the records", known.product, known.newest, t.version)
		}
		why := "there is no such option"
		if nearest := setting.Nearest(option[len(prefix):], names); nearest != "" {
			why += "; the nearest is " + nearest
		}
		t.ignore(option, why)
	}
}
