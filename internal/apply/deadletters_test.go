package apply

import (
	"testing"

	"tailrace/internal/change"
)

func TestDeadLetterStandsUntilALaterSnapshot(t *testing.T) {
	letter, early, late := audited(change.AuditDeadLetter, 20, `{}`), audited("copy", 10, `{}`), audited("copy", 30, `{}`)
	for name, test := range map[string]struct {
		entries []entry
		lacks   bool
	}{
		"a row of the last snapshot": {[]entry{early, letter, audited("copied", 21, `{}`)}, true},
		"before a snapshot":          {[]entry{early, letter, late}, false},
		"replayed after a snapshot":  {[]entry{letter, late, letter}, false},
		"before a drop":              {[]entry{early, letter, audited("drop", 25, `{}`)}, false},
	} {
		var state topicState
		for _, e := range test.entries {
			state.fold(e, nil)
		}
		if err := checkDeadLetters(state.Collections); (err != nil) != test.lacks {
			t.Errorf("%s: %v", name, err)
		}
	}
}
