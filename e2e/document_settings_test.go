//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestDocumentTopicFollowsAChangeOfKeysAndMasks(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1", "FORMAT=document")
	s.put("orders", bson.M{"_id": 1, "email": "secret"})
	bridge := s.Run()
	s.expect(s.NS("orders"), "snapshot 1")
	bridge.Stop()

	s.Run("KEY=plain", "FIELDS_MASK=email")
	s.Reader(s.NS("orders")).Until("only the new key is left", func(records []harness.Record) error {
		latest := harness.Latest(records)
		if row, found := latest["1"]; !found || latest[`{"_id":1}`].Value != nil || row.Field("email").StringValue() != "***" {
			return fmt.Errorf("the records are %v", records)
		}
		return nil
	})
}
