//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/internal/mongodb"
)

// onward returns a sync, under another name, from the mirror's target into another database.
func (m mirror) onward(suffix, database string) (run, apply []string) {
	from := m.copy.Name() + ".*"
	run = []string{"NAME=" + m.Name + suffix, "WATCH=" + from}
	return run, slices.Concat(run, []string{"WATCH", "MONGO_URI", "APPLY_URI=" + m.MongoURI, "APPLY_TOPICS=" + from,
		"APPLY_RENAME=" + from + "=" + database + ".*", "APPLY_EXISTING=keep"})
}

func TestAnOppositeSyncIsRefusedUntilTheFirstHasFinished(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("TOPIC_PARTITIONS=1")
	m.do(`{"insert":"orders","documents":[{"_id":1,"v":0}]}`)
	m.Run()
	first := m.apply()
	m.equal(first, "orders")

	run, apply := m.onward("back", m.DB.Name())
	m.Run(run...)
	second := m.Launch(apply, "apply")
	second.AwaitLog("parked", "would echo without end", "tailrace apply --finish")

	// A chain is no cycle, and the refusal outlasts a drop.
	_, apply = m.onward("back", m.Name+"third")
	third := m
	third.copy = m.Mongo.Database(m.Name + "third")
	chained := m.Launch(append(apply, "NAME="+m.Name+"third", "APPLY_AUDIT_TOPIC="+m.Name+"back.audit"), "apply")
	m.set("orders", 1, bson.M{"v": 1})
	third.equal(chained, "orders")
	m.do(`{"drop":"orders"}`)
	m.hasCollections(first)
	m.put("orders", bson.M{"_id": 2, "v": 2})
	third.equal(chained, "orders")
	m.expect(m.NS("orders"), "snapshot 1", "update 1", "drop", "insert 2")
	if strings.Contains(second.Log(), "no longer parked") {
		t.Error("the second sync has run")
	}
	m.neverParked(first)
	m.neverParked(chained)

	// After a cut-over, the way back is open.
	first.Stop()
	m.exits(m.command("apply", "--finish"), 0)
	m.onCopy(`{"insert":"orders","documents":[{"_id":3}]}`)
	m.holds(second, "orders", "2 3")
	second.Until("the write has come back", func() error { return m.differs("orders") })
	m.apply().AwaitLog("parked", "would echo without end")
}

func TestAnOppositeSyncIsRefusedWhereNoBridgeReportsTheFirst(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ first, second, why string }{
		"first without audit":  {"AUDIT_TOPIC=off", "AUDIT_TOPIC", "does not know its own sources"},
		"second without audit": {"AUDIT_TOPIC", "AUDIT_TOPIC=off", "there is no audit topic"},
		"denied":               {"AUDIT_TOPIC", "AUDIT_TOPIC", "grant its MongoDB user find"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMirror(t)
			if name == "denied" {
				m.intercept(func(name string, _ bson.Raw) bson.M {
					if name == "distinct" {
						return harness.MongoError(mongodb.CodeUnauthorized, "not authorized")
					}
					return nil
				})
			}
			m.put("orders", bson.M{"_id": 1})
			m.Run(test.first)
			m.equal(m.apply(), "orders")

			run, apply := m.onward("back", m.DB.Name())
			m.Run(append(run, test.second)...)
			second := m.Launch(apply, "apply")
			second.AwaitLog("parked", "would echo without end", test.why)

			_, apply = m.onward("back", m.Name+"third")
			third := m
			third.copy = m.Mongo.Database(m.Name + "third")
			third.onCopy(`{"create":"orders"}`)
			third.equal(m.Launch(append(apply, "NAME="+m.Name+"third", "APPLY_AUDIT_TOPIC=off", "APPLY_ONE_WAY=true"), "apply"), "orders")
			if strings.Contains(second.Log(), "no longer parked") {
				t.Error("the second sync has run")
			}
		})
	}
}
