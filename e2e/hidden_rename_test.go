//go:build e2e

package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func (s scene) rename(from, to string) {
	s.t.Helper()
	s.doIn("admin", `{"renameCollection":%q,"to":%q,"dropTarget":true}`, from, to)
}

// newMaskedScene masks email in users, and no other collection.
func newMaskedScene(t *testing.T) scene {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1", "RULE_PII_MATCH="+s.NS("users"), "RULE_PII_FIELDS_MASK=email")
	return s
}

func TestMasksFollowACollectionThroughRenames(t *testing.T) {
	s := newMaskedScene(t)
	database := s.DB.Name()
	s.Set("WATCH="+database+".*,"+database+"b.*", "EXCLUDE="+s.NS("hidden"))
	bridge := s.Run()
	var targets []string
	for _, way := range [][]string{
		{database + "b.moved"},
		{s.NS("hidden"), s.NS("people")},
		{s.NS("first"), s.NS("second")},
	} {
		s.put("users", bson.M{"_id": 1, "email": "secret"})
		from := s.NS("users")
		for _, to := range way {
			s.rename(from, to)
			from = to
		}
		targets = append(targets, from)
	}
	s.put("staging", bson.M{"_id": 1, "total": 1}) // it has no field that any rule hides
	s.rename(s.NS("staging"), s.NS("totals"))
	s.expect(s.NS("totals"), "rename", "snapshot 1")
	for _, target := range targets {
		bridge.Until("the rename onto "+target+" has its outcome", func() error {
			if s.holdsNo("secret", target); t.Failed() {
				t.FailNow()
			}
			return lacks(bridge.Log(), `"ns":"`+target+`","reason":"unmasked"`)
		})
	}
	bridge.Stop()

	s.Run("RULE_PII_MATCH="+s.NS("users")+","+targets[0], "RULE_OPEN_MATCH="+targets[1], "RULE_OPEN_FIELDS_UNMASK=email").
		AwaitLog("parked", targets[2], "email")
	s.expect(targets[0], "rename", "snapshot 1")
	s.holdsNo("secret", targets[0], targets[2])
	if row := s.expect(targets[1], "rename", "snapshot 1")[1]; row.Field("fullDocument", "email").StringValue() != "secret" {
		t.Errorf("the confirmed field is not published: %s", row.Value)
	}
}

func TestMasksFollowARenamedCollectionThatIsWatchedLater(t *testing.T) {
	s := newMaskedScene(t)
	s.Watch("users")
	s.put("users", bson.M{"_id": 1, "email": "secret"})
	bridge := s.Run()
	s.expect(s.NS("users"), "snapshot 1")
	s.rename(s.NS("users"), s.NS("people"))
	s.expect(s.NS("users"), "snapshot 1", "rename")
	bridge.Stop()
	s.Watch("users", "people")
	bridge = s.Start()
	bridge.Until("the snapshot has its outcome", func() error {
		if s.holdsNo("secret", s.NS("people")); t.Failed() {
			t.FailNow()
		}
		return lacks(bridge.Log(), `"reason":"unmasked"`)
	})
}

func TestLookupNeverReturnsADocumentOfTheCollectionThatTookTheName(t *testing.T) {
	s := newMaskedScene(t)
	s.Watch("users", "orders")
	s.Set("FULL_DOCUMENT=lookup", `PIPELINE={"$set":{"seen":true}}`, "SNAPSHOT=never")
	s.put("orders", bson.M{"_id": 1})
	s.put("users", bson.M{"_id": 1, "email": "secret"})
	s.Run().Stop()
	s.set("orders", 1, bson.M{"paid": true})
	s.rename(s.NS("users"), s.NS("orders"))
	s.Start()
	update := s.Reader(s.NS("orders")).Await(1)[0]
	if update.Op() != "update" || update.Field("fullDocument").Type != bson.TypeNull {
		t.Errorf("the first record is %s", update.Value)
	}
	s.holdsNo("secret", s.NS("orders"))
}
