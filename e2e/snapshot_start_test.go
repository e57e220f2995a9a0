//go:build e2e

package e2e

import (
	"testing"
	"time"

	"tailrace/e2e/harness"
)

func startAtNow() string { return "START_AT=" + time.Now().Format(time.RFC3339) }

func TestRowsSortAfterAllThatTheTopicHolds(t *testing.T) {
	t.Parallel()
	for name, rewind := range map[string]func(m mirror){
		"reset of one": func(m mirror) { m.exits(m.Command("checkpoints", "reset", m.NS("orders")), 0) },
		"reset of all": func(m mirror) { m.exits(m.Command("checkpoints", "reset"), 0) },
		"another name": func(m mirror) { m.Set("NAME="+m.Name+"next", "AUDIT_TOPIC="+m.Name+".audit") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMirror(t)
			orders := m.Writer("orders")
			orders.Insert(100)
			bridge := m.Run()
			applier := m.apply()
			m.equal(applier, "orders")
			start := startAtNow()
			orders.Insert(100)
			m.equal(applier, "orders")
			bridge.Stop()
			before := len(snapshotRows(m.Reader(orders.Topic).Read()))

			rewind(m)
			m.Run(start, "SNAPSHOT=initial").AwaitLog(`"copied"`)
			orders.Insert(1)
			fresh, err := harness.Deduplicate(m.Check(orders, harness.Rules{Copied: true}), harness.Rules{Partitions: 3})
			harness.Must(t, err)
			snapshotWantRows(t, fresh, before+200)
			m.equal(applier, "orders")
		})
	}
}
