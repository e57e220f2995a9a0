//go:build e2e

package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestSettingsThatHideLessNeedConfirmation(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1")
	owners, old := s.Owners(), s.Run()
	masking := s.Start("FIELDS_MASK=email")
	owners.Await(masking, 1)
	s.put("orders", bson.M{"_id": 1, "email": "secret"})
	s.expect(s.NS("orders"), "insert 1")
	s.exits(s.Command("doctor"), 1, "TAILRACE_FIELDS_UNMASK", "email")
	s.exits(s.Command("run"), 2, "TAILRACE_FIELDS_UNMASK", "email")

	masking.Stop()
	s.put("orders", bson.M{"_id": 2, "email": "secret"})
	s.exits(old.Wait(), 2, "TAILRACE_FIELDS_UNMASK") // it was standing by
	s.exits(s.Command("checkpoints", "reset"), 0)
	s.exits(s.Command("run"), 2, "TAILRACE_FIELDS_UNMASK")
	s.holdsNo("secret", s.NS("orders"))

	confirmed := s.Run("FIELDS_UNMASK=email")
	s.expect(s.NS("orders"), "insert 1", "snapshot 1", "snapshot 2")
	confirmed.Stop()
	s.Run() // it is needed once
}
