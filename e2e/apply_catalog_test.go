//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestViewsFollow(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.needs(6, "events for views")
	m.settings = append(m.settings, "APPLY_RENAME="+m.NS("*")+"="+m.copy.Name()+".*,"+m.NS("users")+"="+m.copy.Name()+".people")
	m.do(`{"insert":"orders","documents":[{"_id":1,"user":1},{"_id":2,"user":2}]}`)
	m.do(`{"insert":"users","documents":[{"_id":1,"name":"a"},{"_id":2,"name":"b"}]}`)
	m.do(`{"create":"joined","viewOn":"orders","pipeline":[{"$lookup":{"from":"users","localField":"user","foreignField":"_id","as":"user"}}]}`)
	m.do(`{"create":"names","viewOn":"users","collation":{"locale":"en"}}`)
	bridge, applier := m.Run(), m.apply()
	m.equal(applier, "orders", "joined", "names")

	m.do(`{"create":"later","viewOn":"orders","pipeline":[{"$match":{"_id":1}}]}`)
	m.equal(applier, "later")
	m.do(`{"collMod":"later","viewOn":"orders","pipeline":[{"$match":{"_id":2}}]}`)
	m.equal(applier, "later")
	m.defined(applier, "later")

	// A name changes its kind, either way.
	m.do(`{"drop":"later"}`)
	m.put("later", bson.M{"_id": 3})
	m.equal(applier, "later")
	m.do(`{"drop":"later"}`)
	m.do(`{"create":"later","viewOn":"orders"}`)
	m.equal(applier, "later")

	// The bridge never sees this drop.
	bridge.Stop()
	m.do(`{"drop":"names"}`)
	m.exits(m.Command("checkpoints", "reset"), 0)
	m.Run()
	m.hasCollections(applier, "joined", "later", "orders", "people", "system.views")
	m.exits(m.command("apply", "--finish"), 0)

	m.do(`{"dropDatabase":1}`) // which has no event for a view
	m.hasCollections(applier, "system.views")
	m.neverParked(applier)
}

func TestFinishFailsUntilWhatCannotFollowIsExcluded(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.needs(7, "Queryable Encryption")
	m.Writer("devices").Insert(3)
	m.do(`{"create":"readings","timeseries":{"timeField":"at"}}`)
	bridge := m.Run()
	m.do(`{"create":"events","timeseries":{"timeField":"at"}}`)
	m.do(`{"create":"enxcol_.patients.esc","clusteredIndex":{"key":{"_id":1},"unique":true}}`)
	m.do(`{"create":"patients","encryptedFields":{"fields":[{"path":"ssn","bsonType":"string",
		"keyId":{"$binary":{"base64":"AAAAAAAAAAAAAAAAAAAAAA==","subType":"04"}},"queries":{"queryType":"equality"}}]}}`)
	m.put("patients", bson.M{"_id": 1})
	m.expectCount(m.NS("patients"), 1)
	m.exits(m.command("apply", "--finish"), 1, m.NS("readings")+" is a time-series collection", m.NS("events")+" is a time-series collection",
		m.NS("patients")+" belongs to Queryable Encryption", m.NS("enxcol_.patients.esc")+" belongs to", "TAILRACE_EXCLUDE")

	// The bridge and apply each take the setting.
	bridge.Stop()
	m.Run("EXCLUDE=" + m.NS("readings") + "," + m.NS("patients"))
	result := m.launch([]string{"EXCLUDE=" + m.NS("enxcol_*")}, "apply", "--finish").Wait()
	m.exits(result, 1, "lacks what cannot be applied: "+m.NS("events")+" is a time-series collection, which has no change stream; move")
	applier := m.launch([]string{"EXCLUDE=" + m.NS("enxcol_*") + "," + m.NS("events")}, "apply", "--finish")
	m.exits(applier.Wait(), 0)
	m.hasCollections(applier, "devices")
	if strings.Contains(applier.Log(), "will lack") {
		t.Error("what is excluded is still warned of")
	}
}
