//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// From 6.1 on the delta tells the two apart. Before, the bridge must add the document.
func TestANameWithADotIsNeverTakenForAPath(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.do(`{"insert":"odd","documents":[{"_id":1,"a":{"b":1},"pad":%q},{"_id":2,"a":{"b":1},"pad":%[1]q}]}`, strings.Repeat("-", 500))
	m.Run()
	applier := m.apply()
	m.equal(applier, "odd")
	for _, update := range []string{
		`{"_id":1},"u":[{"$replaceWith":{"$setField":{"field":"a.b","input":"$$ROOT","value":"added"}}}]`,
		`{"_id":1},"u":[{"$replaceWith":{"$setField":{"field":"a.b","input":"$$ROOT","value":"changed"}}}]`,
		`{"_id":1},"u":{"$set":{"a.b":"nested"}}`,
		`{"_id":2},"u":{"$set":{"a.b":"nested"}}`,
	} {
		m.do(`{"update":"odd","updates":[{"q":%s}]}`, update)
		m.equal(applier, "odd")
	}
	m.neverParked(applier)
}
