package plan_test

import (
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

func TestHandOverPutsRowsAfterAllThatMayHaveBeenPublished(t *testing.T) {
	settings, err := settingsOf("WATCH=shop.orders")
	if err != nil {
		t.Fatal(err)
	}
	at := func(second uint32) change.Position { return change.At(bson.Timestamp{T: second}) }
	layout := plan.New(settings, nil)
	firstRun := func(clock time.Time) checkpoint.Worker {
		changes, err := layout.HandOver(checkpoint.NewState(), plan.Present{Now: at(200), Start: at(100), UUIDs: map[change.Namespace]string{}, Clock: clock})
		if err != nil {
			t.Fatal(err)
		}
		return *changes.Workers["shop.orders"]
	}
	forgotten, next := firstRun(time.Unix(1800000000, 0)), firstRun(time.Unix(1800000060, 0))
	if next.Position != at(100) || next.Published != at(200) {
		t.Errorf("the worker starts at %s, and may take a snapshot from %s on", next.Position, next.Published)
	}
	if next.Run <= forgotten.Run+10 { // on an idle server only the run tells their rows apart
		t.Errorf("the run %d follows ten from %d on", next.Run, forgotten.Run)
	}
}
