//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestDocumentTopicIsRefusedToASecondConnectorUntilItIsAdopted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	topic, orders := s.NS("orders"), snapshotFill(s, "orders", 100, snapshotNumbered(0))
	owner := s.Run()
	s.CheckFolded(topic, orders, harness.Once)

	second := []string{"NAME=" + s.Name + "second"}
	backfill := append(slices.Clone(second), "SNAPSHOT=only", `PIPELINE={"$match":{"fullDocument.n":{"$lt":2}}}`)
	snapshotCommand(s, backfill, "run", 1, "belongs to the connector "+s.Name+",", "tailrace checkpoints adopt "+topic)
	snapshotCommand(s, backfill, "doctor", 1, "belongs to the connector "+s.Name+",")
	stopWhenParked(s.Start("NAME="+s.Name+"events", "FORMAT=event"), "belongs to the connector "+s.Name+",")
	snapshotCommand(s, append(backfill, "CHECKPOINT_TOPIC="+s.Name+".elsewhere"), "run", 1, "holds records that this connector did not write")
	snapshotCommand(s, second, "checkpoints adopt "+topic, 1, s.Name+" is running")
	if records := s.Reader(topic).Read(); len(records) != 100 {
		t.Fatalf("the topic has %d records, of which its owner wrote 100", len(records))
	}

	owner.Stop()
	s.remove("orders", 7)
	successor := s.Start(second...)
	successor.AwaitLog("parked")
	snapshotCommand(s, second, "checkpoints adopt "+topic, 0)
	s.put("orders", bson.M{"_id": 100})
	s.CheckFolded(topic, orders, harness.Once)
	stopWhenParked(s.Start(), "belongs to the connector "+s.Name+"second,")
}
