//go:build e2e

package e2e

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/harness"
)

const soakTenants = 2

// routedSettings give the collection routed a document topic for each tenant, which apply does not read, and keys from a field.
func (s *soak) routedSettings() []string {
	if s.scene().major() < 6 { // which has no pre-images
		return nil
	}
	s.fillRouted()
	return []string{"RULE_ROUTED_MATCH=" + s.NS("routed"), "RULE_ROUTED_FORMAT=document", "RULE_ROUTED_TOPIC=routed.{name}.{doc.tenant}",
		"RULE_ROUTED_KEY=namespace-id", "RULE_ROUTED_KEY_FIELD=number", "RULE_ROUTED_HEADERS=tenant"}
}

// fillRouted has each tenant named, so that its topic comes to exist.
func (s *soak) fillRouted() {
	s.scene().createWithImages("routed")
	for tenant := range soakTenants {
		s.scene().put("routed", bson.M{"_id": -1 - tenant, "tenant": tenant, "number": -1 - tenant})
	}
}

// reroute moves documents between topics and keys and deletes some, now and then after a drop.
func (s *soak) reroute() {
	if s.scene().major() < 6 {
		return
	}
	s.note("move documents between tenants")
	if s.random.IntN(4) == 0 {
		s.scene().do(`{"drop":"routed"}`)
		s.fillRouted()
	}
	for range 30 {
		id := s.random.IntN(10)
		fields := bson.M{"tenant": s.random.IntN(soakTenants), "number": 10*id + s.random.IntN(3)}
		_, err := s.DB.Collection("routed").UpdateByID(s.t.Context(), id, bson.M{"$set": fields}, options.UpdateOne().SetUpsert(true))
		harness.Must(s.t, err)
		s.scene().remove("routed", s.random.IntN(40))
	}
}

func (s *soak) checkRouted() {
	if s.scene().major() < 6 {
		return
	}
	for tenant := range soakTenants {
		cursor, err := s.DB.Collection("routed").Find(s.t.Context(), bson.M{"tenant": tenant})
		harness.Must(s.t, err)
		var documents []bson.Raw
		harness.Must(s.t, cursor.All(s.t.Context(), &documents))
		topic := fmt.Sprintf("routed.%s.%d", s.Name, tenant)
		s.Reader(topic).Until("the documents of "+topic, func(records []harness.Record) error { return harness.CompareFolded(records, documents) })
	}
}
