package progress_test

import (
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

var (
	orders, users = change.Namespace{Database: "d", Collection: "orders"}, change.Namespace{Database: "d", Collection: "users"}
	documents     = &plan.Profile{CollectionSettings: plan.CollectionSettings{Snapshot: plan.SnapshotInitial, Format: format.Settings{Format: format.Document}}}
)

func at(seconds uint32) bson.Timestamp { return bson.Timestamp{T: seconds} }

func eventAt(seconds uint32) *change.Event {
	return &change.Event{Op: change.Insert, Position: []byte(change.At(at(seconds)) + "2B04")}
}

// started returns the tracker of a worker that stopped cleanly at second 10, and starts at 20.
func started() *progress.Tracker {
	tracker := progress.New("w", checkpoint.Worker{Position: change.After(at(10)), Stopped: true})
	tracker.Started(at(20))
	return tracker
}

func open(tracker *progress.Tracker) change.Position {
	start, _ := tracker.Start()
	tracker.Reopened(start)
	return start
}

func pass(tracker *progress.Tracker, seconds uint32) {
	tracker.Advance(change.After(at(seconds)))
	tracker.Settle(at(seconds))
}

func TestNoCheckpointIsGivenInsideAnEvent(t *testing.T) {
	tracker := started()
	c := tracker.Add(orders, documents)
	open(tracker)
	tracker.Begin()
	if tracker.Checkpoint() != nil || tracker.Stop() != nil {
		t.Fatal("a checkpoint would cover half of an event")
	}
	tracker.End(eventAt(11).Position, c)
	if got := tracker.Checkpoint(); got == nil || string(got.Worker.Position) != string(eventAt(11).Position) || got.Collections[orders] == nil {
		t.Errorf("after the event the checkpoint is %+v", got)
	}
}

func TestParkedCollectionKeepsItsPositionWhileTheOthersGoOn(t *testing.T) {
	tracker := started()
	parked := tracker.Add(orders, documents)
	tracker.Add(users, documents)
	open(tracker)
	pass(tracker, 12)
	tracker.Park(parked, checkpoint.Park{Reason: checkpoint.Oversize})
	pass(tracker, 30)
	stored := tracker.Checkpoint()
	if got := stored.Collections[orders].Position; got != change.After(at(12)) || tracker.IsNew(parked, eventAt(31).Position) {
		t.Errorf("it is at %s, and takes events: %t", got, tracker.IsNew(parked, eventAt(31).Position))
	}
	if !tracker.MustReopen() || open(tracker) != change.After(at(30)) {
		t.Error("the cursor waits for the parked collection")
	}
}

func TestCollectionIsStoredAsParkedUntilItsNewTryGetsSomewhere(t *testing.T) {
	for name, progresses := range map[string]func(*progress.Tracker, *progress.Collection){
		"an event is published":   func(tracker *progress.Tracker, c *progress.Collection) { tracker.Published(c, eventAt(12)) },
		"the stream catches up":   func(tracker *progress.Tracker, _ *progress.Collection) { pass(tracker, 20) },
		"its history is given up": func(tracker *progress.Tracker, c *progress.Collection) { tracker.StartOver(c, at(20)) },
	} {
		tracker := started()
		c := tracker.Restore(orders, documents, checkpoint.Collection{Position: change.After(at(5)), Parked: &checkpoint.Park{}}, true)
		if start := open(tracker); start != change.After(at(5)) {
			t.Errorf("%s: the cursor starts at %s", name, start)
		}
		pass(tracker, 11)
		if record := tracker.Checkpoint().Collections[orders]; record.Parked == nil || record.Position == "" {
			t.Errorf("%s: before that the record is %+v", name, record)
		}
		progresses(tracker, c)
		if record := tracker.Checkpoint().Collections[orders]; record.Parked != nil {
			t.Errorf("%s: it is still parked", name)
		}
	}
}

func TestPositionStaysPutUntilTheStreamExplainsAnotherUUID(t *testing.T) {
	for _, dropped := range []bool{false, true} {
		tracker := started()
		c := tracker.Restore(orders, documents, checkpoint.Collection{UUID: "OLD"}, false)
		tracker.Expect(c, "NEW", at(20))
		open(tracker)
		pass(tracker, 19)
		if tracker.Unexplained(c) || tracker.Position(c) != change.After(at(10)) || c.Recognise([]byte("NEW")) {
			t.Errorf("before the time of the listing it is at %s", tracker.Position(c))
		}
		if dropped {
			c.Vacate(false)
		}
		pass(tracker, 20)
		if tracker.Unexplained(c) == dropped {
			t.Errorf("with a drop: %t, unexplained: %t", dropped, tracker.Unexplained(c))
		}
	}
}

// A row below a record that is in the topic would be dropped by consumers as a replay.
func TestNoRoundReadsBeforeWhatMayHaveBeenPublished(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stopped, own := rapid.Bool().Draw(t, "stopped"), rapid.Uint32Range(1, 20).Draw(t, "own position")
		tracker := progress.New("w", checkpoint.Worker{Position: change.After(at(10)), Stopped: stopped})
		tracker.Started(at(20))
		c := tracker.Restore(orders, documents, checkpoint.Collection{Position: change.After(at(own))}, false)
		c.Task.OrderSnapshot()
		published := own
		if !stopped {
			published = 20
		}
		for second := open(tracker).Time().T; second <= 20; second++ {
			pass(tracker, second)
			if task := tracker.NextTask(time.Time{}); task != nil && second < published || task == nil && second == 20 {
				t.Fatalf("at second %d the task is %v, with records up to second %d", second, task, published)
			}
		}
	})
}

func TestSnapshotThatHasHadNoRoundGoesFirst(t *testing.T) {
	tracker := started()
	large, small := tracker.Add(orders, documents).Task, tracker.Add(users, documents).Task
	large.OrderSnapshot()
	small.OrderSnapshot()
	open(tracker)
	now := time.Now()
	for _, want := range []*progress.Task{large, small, large} {
		if got := tracker.NextTask(now); got != want {
			t.Fatalf("the round is for %v, want %s", got, want.Collection().Namespace)
		}
		want.BeginRound()
	}
	large.Delay(now.Add(time.Second))
	if tracker.NextTask(now) != small {
		t.Error("a task that was put off holds the others up")
	}
}

func TestDroppedCollectionIsForgottenOnlyAfterItsPurgeAndUnlessItReturns(t *testing.T) {
	tracker := started()
	gone, back := tracker.Add(orders, documents), tracker.Add(users, documents)
	open(tracker)
	for _, c := range []*progress.Collection{gone, back} {
		c.Vacate(false)
		tracker.Dropped().Note(c, at(11))
	}
	tracker.Published(back, eventAt(12))
	pass(tracker, 12)
	workers := checkpoint.State{Workers: map[string]checkpoint.Worker{"w": tracker.Worker()}}
	if early := tracker.Dropped().Forget(workers); len(early) > 0 {
		t.Fatalf("%s is forgotten with its dead keys", early[0].Namespace)
	}
	gone.Task.FinishPurge()
	back.Task.FinishPurge()
	behind := checkpoint.State{Workers: map[string]checkpoint.Worker{"w": tracker.Worker(), "other": {Position: change.At(at(11))}}}
	if early := tracker.Dropped().Forget(behind); len(early) > 0 {
		t.Fatalf("%s is forgotten while a handover could give it a position before its drop", early[0].Namespace)
	}
	tracker.Dropped().Forget(workers)
	if stored := tracker.Checkpoint(); len(stored.Collections) != 2 || stored.Collections[orders] != nil || stored.Collections[users] == nil {
		t.Errorf("the checkpoint has %v", stored.Collections)
	}
}
