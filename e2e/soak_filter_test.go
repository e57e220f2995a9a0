//go:build e2e

package e2e

import (
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/harness"
)

const soakListings = "private_listings"

// filterSettings give one collection a filter on a field that is not published.
// The others are renamed, and so must confirm what its include list leaves out.
func (s *soak) filterSettings() []string {
	return []string{"RULE_LISTED_MATCH=" + s.NS(soakListings), "RULE_LISTED_FORMAT=document", `RULE_LISTED_FILTER={"state":"listed"}`,
		"RULE_LISTED_FIELDS_INCLUDE=price", "RULE_LISTED_SKIP_UNCHANGED=true", "FIELDS_UNMASK=*"}
}

// changeListings has documents start and stop matching, and sometimes asks for some of them again.
func (s *soak) changeListings() {
	s.note("change listings")
	for range 40 {
		id := s.random.IntN(10)
		change := soakPick(s, []bson.M{{"state": "listed"}, {"state": "draft"}, {"price": s.random.Int32()}, {"seller": soakSecret}, nil})
		if change == nil {
			s.scene().remove(soakListings, id)
			continue
		}
		_, err := s.DB.Collection(soakListings).UpdateByID(s.t.Context(), id, bson.M{"$set": change}, options.UpdateOne().SetUpsert(true))
		harness.Must(s.t, err)
	}
	if s.random.IntN(3) == 0 {
		s.requests = append(s.requests, s.Launch(nil, "snapshot", s.NS(soakListings), "--filter", `{"_id":{"$lt":5}}`))
	}
}

// checkListings needs an instance that is ready.
func (s *soak) checkListings() {
	topic := "private." + s.Name + "." + soakListings
	s.scene().put(soakListings, bson.M{"state": "listed", "seller": soakSecret})
	mirror{scene: s.scene()}.expectCount(topic, 1)
	harness.Eventually(s.t, "the listings equal their topic", func() error {
		return lacks(s.Command("verify", s.NS(soakListings), "--json").Stdout, `"equal":true`)
	})
	s.scene().holdsNo(soakSecret, topic)
}
