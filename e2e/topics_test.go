//go:build e2e

package e2e

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestDeletedTopicParksItsCollectionAndIsFilledAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1", "FORMAT=document")
	bridge := s.Run()
	s.put("orders", bson.M{"_id": 1})
	s.expect(s.NS("orders"), "insert 1")

	_, err := s.Admin.DeleteTopic(t.Context(), s.NS("orders"))
	harness.Must(t, err)
	harness.Eventually(t, "the topic is gone", func() error {
		if slices.Contains(s.topicNames(), s.NS("orders")) {
			return errors.New("it is listed")
		}
		return nil
	})
	s.put("orders", bson.M{"_id": 2})
	bridge.AwaitLog("parked", "was deleted") // and it tries again by itself
	s.Reader(s.NS("orders")).Until("both documents", func(records []harness.Record) error {
		return lacks(strings.Join(slices.Collect(maps.Keys(harness.Latest(records))), ""), `{"_id":1}`, `{"_id":2}`)
	})
}
