//go:build e2e

package e2e

import (
	"net/http"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestSupersededSettingsDoNotDisplaceALiveInstanceAndStillRollBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1")
	owners, old := s.Owners(), s.Run()
	replacement := s.Start("TOPIC=" + s.NS("new"))
	owners.Await(replacement, 1)
	s.Crash(old)

	restarted := s.Run()
	s.put("orders", bson.M{"_id": 1})
	if _, standing := restarted.Get("/readyz"); lacks(standing, "other settings") != nil {
		t.Fatalf("the restarted instance does not stand by: %s", standing)
	}
	s.Reader(s.NS("new")).Await(1)

	replacement.Stop()
	owners.Await(restarted, 1)
	s.Start("TOPIC="+s.NS("new")).AwaitAnswer("/readyz", http.StatusOK, "other settings")
	owners.Await(restarted, 1)
}
