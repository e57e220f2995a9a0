package apply

import (
	"errors"
	"log/slog"
	"testing"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

func TestADocumentTopicIsKnownAsCompactedWithoutItsSettings(t *testing.T) {
	c := &collection{Source: orders, Exists: true, Owned: true}
	for value, compacted := range map[string]bool{
		`{"_id":"x"}`: true,
		`{"operationType":"insert","documentKey":{"_id":"x"},"fullDocument":{"_id":"x"}}`: false,
	} {
		fetched := []broker.Record{{Key: []byte(`{"_id":"x"}`), Value: []byte(value), Headers: []broker.Header{{Key: format.HeaderOp, Value: []byte("insert")},
			{Key: format.HeaderNamespace, Value: []byte("shop.orders")}, {Key: format.HeaderPosition, Value: []byte(newToken)}}}}
		view := &topicView{topic: topicLog{configHidden: true}, collections: map[change.Namespace]*collection{orders: c}}
		var first, second batch
		newRecordFilter(view, 0, progress{}, nil, slog.Default()).fill(&first, fetched)
		setup{state: &view.state}.foldError(first.stop)
		newRecordFilter(view, 0, progress{}, nil, slog.Default()).fill(&second, fetched)
		if errors.Is(first.stop, errTopicChanged) != compacted || view.state.Compacted != compacted || second.stop != nil || len(second.records) != 1 {
			t.Errorf("%s: first %v, then %v with %d records; compacted %t", value, first.stop, second.stop, len(second.records), view.state.Compacted)
		}
	}
}
