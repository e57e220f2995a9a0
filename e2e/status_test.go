//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// shownCollection is a collection in the output of `status --json`, with its worker's fields.
type shownCollection struct {
	Name, State, Reason, Problem string
	Rate, LagSeconds             float64
	HeadroomSeconds              *float64
	Copy                         struct{ Rows, Total int }

	owner, workerProblem string
}

func parseStatus(t *testing.T, line string) map[string]shownCollection {
	t.Helper()
	var view struct {
		Workers []struct {
			Owner, Problem string
			Collections    []shownCollection
		}
	}
	harness.Must(t, json.Unmarshal([]byte(line), &view))
	all := map[string]shownCollection{}
	for _, worker := range view.Workers {
		for _, c := range worker.Collections {
			c.owner, c.workerProblem = worker.Owner, worker.Problem
			all[c.Name] = c
		}
	}
	return all
}

// awaitStatus waits until `status --json` shows a collection in a state, and passing any further tests.
func (s scene) awaitStatus(collection, state string, tests ...func(shownCollection) bool) (c shownCollection) {
	s.t.Helper()
	harness.Eventually(s.t, "status shows "+collection+" "+state, func() error {
		result := s.Command("status", "--json")
		s.exits(result, 0)
		c = parseStatus(s.t, result.Stdout)[s.NS(collection)]
		passes := c.State == state
		for _, test := range tests {
			passes = passes && test(c)
		}
		if !passes {
			return fmt.Errorf("it shows %s", result.Stdout)
		}
		return nil
	})
	return c
}

// shopSecret is in every document of a shopInEveryState.
const shopSecret = "4111-1111-1111-1111"

// shopInEveryState starts a bridge on which orders streams, reviews is being copied, and videos is parked.
func (s scene) shopInEveryState(settings ...string) *harness.Bridge {
	s.t.Helper()
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1", "SNAPSHOT_RATE=2")
	s.CreateTopic(s.NS("videos"), 1, "max.message.bytes=10000")
	reviews := make([]bson.M, 2000)
	for i := range reviews {
		reviews[i] = bson.M{"card": shopSecret}
	}
	_, err := s.DB.Collection("reviews").InsertMany(s.t.Context(), reviews)
	harness.Must(s.t, err)
	bridge := s.Run(settings...)
	s.put("orders", bson.M{"_id": 0, "card": shopSecret})
	s.put("videos", bson.M{"_id": 7, "card": shopSecret, "frames": noise(50_000)})
	bridge.AwaitLog("parked", s.NS("videos"))
	return bridge
}

func TestStatusShowsEachCollectionWhileTheBridgeRunsAndAfter(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.exits(s.Command("status"), 0, "Nothing has run under the name "+s.Name)
	if topics := s.topicNames(); len(topics) > 0 {
		t.Errorf("status created %q", topics)
	}

	bridge := s.shopInEveryState()
	stop := s.Writer("orders").Background()
	orders := s.awaitStatus("orders", "streaming", func(c shownCollection) bool { return c.Rate > 0 && c.HeadroomSeconds != nil })
	if stop(); !strings.HasSuffix(orders.owner, fmt.Sprint(":", bridge.PID())) {
		t.Errorf("the owner is %s, and the bridge's pid %d", orders.owner, bridge.PID())
	}
	s.awaitStatus("reviews", "copying", func(c shownCollection) bool { return c.Copy.Rows > 0 && c.Copy.Total == 2000 })
	s.awaitStatus("videos", "parked", func(c shownCollection) bool { return c.Reason == "oversize" })

	s.Set("WATCH") // it needs neither this nor MongoDB
	gone := s.mongoProxy()
	gone.Close()
	table := s.Command("status")
	s.exits(table, 0, "of 2,000)", s.NS("videos")+" is parked (oversize)", "max.message.bytes", "tailrace checkpoints skip")
	if !regexp.MustCompile(`(?s)\.videos +parked.*\.reviews +copying.*\.orders +streaming`).MatchString(table.Stdout) {
		t.Errorf("the most urgent is not first:\n%s", table.Stdout)
	}

	bridge.Stop()
	down := s.awaitStatus("orders", "down")
	harness.Must(t, lacks(down.workerProblem, "stopped", "tailrace run"))
	s.awaitStatus("orders", "down", func(c shownCollection) bool { return c.Rate == 0 && c.LagSeconds > down.LagSeconds+1 })
	s.awaitStatus("videos", "parked")
}

func TestStatusWatchSeesABridgeDieAndKafkaGo(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.put("orders", bson.M{})
	bridge := s.Run()
	kafka := s.Proxy()
	lines, tables := s.Launch(nil, "status", "--watch", "--json"), s.Launch(nil, "status", "-w")
	lines.Until("it shows the stream", func() error { return lacks(lines.Stdout(), `"streaming"`) })
	tables.Until("it shows the stream", func() error { return lacks(tables.Stdout(), "1 streaming") })
	bridge.Kill()
	lines.Until("it shows the death", func() error { return lacks(lines.Stdout(), `"down"`, "has not reported") })
	tables.Until("it shows the death", func() error { return lacks(tables.Stdout(), "1 down") })
	lines.Stop()
	for line := range strings.Lines(lines.Stdout()) {
		if len(parseStatus(t, line)) > 1 {
			t.Errorf("it shows other collections: %s", line)
		}
	}

	kafka.Cut()
	s.exits(tables.Wait(), 1, "out of date", "gave up on Kafka")
}
