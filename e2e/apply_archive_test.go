//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// holds waits until a collection of the target has exactly these ids.
func (m mirror) holds(applier *harness.Bridge, name, want string) {
	m.t.Helper()
	applier.Until("the copy of "+name+" holds "+want, func() error {
		var ids []string
		for _, document := range m.contents(m.copy.Collection(name)) {
			id, _ := document.Lookup("_id").AsInt64OK()
			ids = append(ids, fmt.Sprint(id))
		}
		if got := strings.Join(ids, " "); got != want {
			return fmt.Errorf("it holds %s", got)
		}
		return nil
	})
}

func TestAnArchiveNeverLosesADocument(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{
		"all skipped":     "SKIP_OPERATIONS=delete,drop,rename",
		"deletes skipped": "SKIP_OPERATIONS=delete",
		"by a pipeline":   `PIPELINE=[{"$match":{"operationType":{"$ne":"delete"}}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMirror(t)
			m.Set(setting, "TOPIC_PARTITIONS=1")
			m.do(`{"insert":"orders","documents":[{"_id":1},{"_id":2}]}`)
			bridge, applier := m.Run(), m.apply()
			m.holds(applier, "orders", "1 2")
			m.remove("orders", 1)
			m.put("orders", bson.M{"_id": 3})
			m.do(`{"drop":"orders"}`)
			m.put("orders", bson.M{"_id": 4})
			m.holds(applier, "orders", "1 2 3 4")

			m.put("staged", bson.M{"_id": 5})
			m.holds(applier, "staged", "5")
			m.doIn("admin", `{"renameCollection":%q,"to":%q,"dropTarget":true}`, m.NS("staged"), m.NS("orders"))
			m.holds(applier, "orders", "1 2 3 4 5")

			// A gap in the topic, and the snapshot of a bridge that has lost its position.
			applier.Stop()
			m.put("orders", bson.M{"_id": 6})
			m.Reader(m.NS("orders")).Until("the insert is published", func(records []harness.Record) error {
				return lacks(string(records[len(records)-1].Key), ":6}")
			})
			bridge.Stop()
			m.trim(m.NS("orders"))
			applier = m.apply()
			applier.AwaitLog("parked", "retention")
			m.exits(m.Command("checkpoints", "reset"), 0)
			m.do(`{"createIndexes":"orders","indexes":[{"key":{"at":1},"name":"at","expireAfterSeconds":1}]}`)
			m.Run()
			m.holds(applier, "orders", "1 2 3 4 5 6")
			m.exits(m.command("apply", "--finish"), 0)
			m.holds(applier, "staged", "5")
			if indexes := fmt.Sprint(m.indexes(m.copy.Collection("orders"))); !strings.Contains(indexes, "name:at") || strings.Contains(indexes, "expire") {
				t.Errorf("the archive should have the index, without its expiry: %s", indexes)
			}
		})
	}
}
