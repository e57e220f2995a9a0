package admin

import (
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

var reportTime = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// reported returns the state of a collection that was streaming at reportTime, with an hour of oplog.
func reported(collection string) checkpoint.State {
	name, state := change.Namespace{Database: "shop", Collection: collection}, checkpoint.NewState()
	state.Collections[name] = checkpoint.Collection{Worker: "shop.*"}
	state.Workers["shop.*"] = checkpoint.Worker{Position: change.At(bson.Timestamp{T: uint32(reportTime.Unix()), I: 1}), Report: checkpoint.Report{
		Owner: "app1:7", Time: reportTime, Activity: checkpoint.Running, OplogStart: reportTime.Add(-time.Hour), Rates: map[change.Namespace]float64{name: 50}}}
	return state
}

func TestOldReportDoesNotPassForThePresent(t *testing.T) {
	for _, want := range []struct {
		age                 time.Duration
		state               State
		rate, lag, headroom float64
	}{
		{time.Second, Streaming, 50, 0, 3600},
		{6 * time.Second, Streaming, 0, 6, 3600},
		{time.Minute, Down, 0, 60, 3540},
		{2 * time.Hour, Down, 0, 7200, 0},
		{-time.Minute, Down, 0, 0, 3600}, // the owner's clock is ahead
	} {
		got := StoredView("shop", reported("orders"), reportTime.Add(want.age)).Workers[0].Collections[0]
		if got.State != want.state || got.Rate != want.rate || got.Lag != want.lag || *got.Headroom != want.headroom {
			t.Errorf("got %+v with headroom %g, want %+v", got, *got.Headroom, want)
		}
	}
}

func TestTableKeepsANameFromActingOnTheTerminal(t *testing.T) {
	var table strings.Builder
	if err := StoredView("shop", reported("a\x1b[2J\tb\n\xff"), reportTime).WriteTable(&table, 0); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(table.String(), `shop.a\x1b[2J\tb\n`+"\uFFFD  streaming") {
		t.Errorf("got %q", table.String())
	}
}

func TestConnectorIsRunningOnlyWhileSomethingIsDelivered(t *testing.T) {
	worker := func(state State, collections ...State) Worker {
		w := Worker{State: state}
		for _, state := range collections {
			w.Collections = append(w.Collections, Collection{State: state})
		}
		return w
	}
	for _, c := range []struct {
		worker          Worker
		connector, task connectState
	}{
		{worker(Streaming, Streaming, Copying), running, running},
		{worker(Streaming, Streaming, Parked), running, failed},
		{worker(Streaming, Parked), failed, failed},
		{worker(Stalled, Stalled), failed, failed},
		{worker(Down, Down), unassigned, unassigned},
	} {
		view := View{Instance: &Instance{}, Workers: []Worker{c.worker}}
		if connector, task := connectorReport(view, checkpoint.Running).State, taskReport(c.worker).State; connector != c.connector || task != c.task {
			t.Errorf("got %s and %s for %+v", connector, task, c)
		}
	}
}
