package reconcile

import (
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

func TestWatchWaitsUntilPublishedOrSaysWhyNot(t *testing.T) {
	const waits, published = "waits", ""
	orders, through := change.Namespace{Database: "shop", Collection: "orders"}, bson.Timestamp{T: 100, I: 5}
	before, inside, after := change.After(change.Previous(through)), change.At(through)+"2B", change.After(through)
	type look struct {
		second, reported int // by our clock, and by the bridge's
		position         change.Position
		want             string
	}
	for name, test := range map[string]struct {
		worker     checkpoint.Worker
		collection checkpoint.Collection
		looks      []look
	}{
		"it catches up":               {looks: []look{{0, 0, before, waits}, {1, 1, after, published}}},
		"its cursor runs dry at that": {looks: []look{{0, 0, inside, waits}, {1, 0, inside, waits}, {2, 1, inside, published}}},
		"it lags inside a transaction": {worker: checkpoint.Worker{Report: checkpoint.Report{LagSeconds: 5}},
			looks: []look{{0, 0, inside, waits}, {2, 2, inside, waits}}},
		"a long copy on an idle server": {collection: checkpoint.Collection{Copy: &checkpoint.Copy{}},
			looks: []look{{0, 0, after, waits}, {600, 600, after, waits}}},
		"it was killed":   {looks: []look{{0, 0, before, waits}, {16, 0, before, "the bridge is not running"}}},
		"it stopped":      {worker: checkpoint.Worker{Stopped: true}, looks: []look{{0, 0, before, "the bridge is not running"}}},
		"it stopped late": {worker: checkpoint.Worker{Stopped: true}, looks: []look{{0, 0, after, published}}},
		"it is paused": {worker: checkpoint.Worker{Report: checkpoint.Report{Activity: checkpoint.Paused}},
			looks: []look{{0, 0, before, "the bridge is paused"}}},
		"it is stuck": {worker: checkpoint.Worker{Report: checkpoint.Report{Problem: "no primary"}},
			looks: []look{{0, 0, before, waits}, {46, 46, before, "the bridge makes no progress: no primary"}}},
		"it is parked": {collection: checkpoint.Collection{Parked: &checkpoint.Park{Message: "too large"}},
			looks: []look{{0, 0, after, "shop.orders is parked: too large"}}},
	} {
		w := waiter{through: through}
		for i, look := range test.looks {
			// The two clocks are years apart.
			test.worker.Position, test.worker.Report.Time, test.collection.Worker = look.position, time.Unix(1e8+int64(look.reported), 0), "w"
			state := checkpoint.State{Workers: map[string]checkpoint.Worker{"w": test.worker}, Collections: map[change.Namespace]checkpoint.Collection{orders: test.collection}}
			done, got := w.look(state, orders, time.Unix(1e9+int64(look.second), 0))
			if !done {
				got = waits
			}
			if got != look.want {
				t.Errorf("%s, look %d: got %q, want %q", name, i, got, look.want)
			}
		}
	}
}
