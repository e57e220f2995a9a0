//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// opensStream reports whether a command opens a change stream.
func opensStream(command bson.Raw) bool {
	return !command.Lookup("pipeline", "0", "$changeStream").IsZero()
}

func TestSlowGetMoreOnALiveServerIsNotAbandoned(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var slow atomic.Bool
	var opened atomic.Int32
	openedMeanwhile := make(chan int32, 1)
	s.intercept(func(name string, command bson.Raw) bson.M {
		if opensStream(command) {
			opened.Add(1)
		}
		if name == "getMore" && slow.CompareAndSwap(true, false) {
			before := opened.Load()
			time.Sleep(15 * time.Second) // longer than a dead server takes to be noticed
			openedMeanwhile <- opened.Load() - before
		}
		return nil
	})
	orders := s.Writer("orders")
	s.Run("SNAPSHOT=never")
	orders.Mix(10)
	s.Check(orders, harness.Once)
	slow.Store(true)
	orders.Mix(10)
	if count := <-openedMeanwhile; count > 0 {
		t.Errorf("%d cursors were opened while one was at work", count)
	}
	s.Check(orders, harness.Once)
}

func TestStreamThatCannotBeResumedHasLostItsHistory(t *testing.T) {
	t.Parallel()
	for _, code := range []int32{280, 464} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			var failures atomic.Int64
			s.intercept(func(name string, _ bson.Raw) bson.M {
				if name == "getMore" && failures.Add(-1) >= 0 {
					return harness.MongoError(code, "injected")
				}
				return nil
			})
			orders := s.Writer("orders")
			bridge := s.Run("SNAPSHOT=never")
			failures.Store(1) // as when the driver resumes by itself, from a token
			orders.Mix(10)
			s.Check(orders, harness.Once)
			orders.Mix(10)
			s.Check(orders, harness.Once)

			failures.Store(1 << 40)
			bridge.AwaitLog("parked", "history of "+s.NS("orders")+" is lost", fmt.Sprint("error ", code))
		})
	}
}

func TestFailingEventIsFoundWithFewCursors(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var opened atomic.Int32
	s.intercept(func(_ string, command bson.Raw) bson.M {
		if opensStream(command) {
			opened.Add(1)
		}
		return nil
	})
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1", `PIPELINE=[{"$match":{"fullDocument.hidden":null}},{"$set":{"fullDocument.n":{"$toInt":"$fullDocument.n"}}}]`)
	s.do(`{"create":"orders"}`) // now, since that event is not hidden
	s.Run().Stop()
	hidden := make([]bson.M, 2000)
	for id := range hidden {
		hidden[id] = bson.M{"_id": id, "hidden": true}
	}
	_, err := s.DB.Collection("users").InsertMany(t.Context(), hidden)
	harness.Must(t, err)
	s.put("orders", bson.M{"_id": 1, "n": "not a number"})
	s.put("users", bson.M{"_id": -1, "n": "1"})
	s.do(`{"dropDatabase":1}`) // which ends each cursor that reaches it
	opened.Store(0)

	bridge := s.Start()
	bridge.AwaitLog("parked", s.NS("orders"))
	count := opened.Load()
	t.Logf("it took %d cursors", count)
	if count > 48 {
		t.Fail()
	}
	s.expect(s.NS("users"), "insert -1", "drop")
}

func TestSharedCursorNamesCollectionsInAFormThatAtlasFlexTakes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needs(6, "DDL events")
	s.intercept(func(_ string, command bson.Raw) bson.M {
		if text := command.String(); opensStream(command) && (strings.Contains(text, `"ns": {"$in"`) || strings.Contains(text, `"ns.db": {"$in"`)) {
			return harness.MongoError(8000, "Error validating $match value for change streams")
		}
		return nil
	})
	s.Watch("orders", "a.b")
	s.Run("SCOPE=database", "TOPIC_PARTITIONS=1", "SNAPSHOT=never")
	for _, name := range []string{"unwatched", "orders", "a.b"} {
		s.put(name, bson.M{"_id": 1})
		s.do(`{"createIndexes":%q,"indexes":[{"key":{"k":1},"name":"k"}]}`, name)
		s.do(`{"collMod":%q,"validationLevel":"off"}`, name)
		s.do(`{"dropIndexes":%q,"index":"k"}`, name)
		s.do(`{"drop":%q}`, name)
	}
	for _, name := range []string{"orders", "a.b"} {
		s.expect(s.NS(name), "insert 1", "drop")
		for _, kind := range []string{"create", "createIndexes", "modify", "dropIndexes", "drop"} {
			s.audited(kind, s.NS(name))
		}
	}
}
