package admin

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

// StaleAfter without a report, which is due every second, a worker has no
// owner. The margin is for a busy broker and for clocks that differ.
const StaleAfter = 10 * time.Second

// rateLasts is how long a reported rate passes for the present one.
const rateLasts = 3 * time.Second

// reading is what is known of one worker, from its own process or from Kafka.
type reading struct {
	monitor.WorkerStatus
	owner     string
	rates     map[change.Namespace]float64
	local     bool
	down      bool
	silent    bool
	unmatched []string
}

// StoredView returns what the checkpoints say of a bridge.
func StoredView(name string, state checkpoint.State, now time.Time) View {
	return assemble(name, storedReadings(state, now), now).withStoredRefusals(state, now)
}

// LiveView is StoredView with what an instance knows better of its own workers.
func LiveView(settings plan.Settings, state checkpoint.State, status connector.Status, now time.Time) View {
	instance := &Instance{ID: supervise.Name(), NotReady: status.NotReady, Standby: status.Standby, NoHeadroom: status.NoOplogStart,
		BufferBytes: status.BufferBytes, BufferLimit: int64(settings.Buffer)}
	readings := storedReadings(state, now)
	for _, held := range status.Workers {
		stored := readings[held.Name]
		if held.Committed.IsZero() { // it has only just come here, or cannot start
			held.Position = stored.Position
			held.Committed = stored.Committed
			held.Lag = max(held.Lag, stored.Lag)
		}
		if len(held.Collections) == 0 {
			held.Collections = stored.Collections
		}
		readings[held.Name] = reading{WorkerStatus: held, owner: instance.ID, rates: stored.rates, unmatched: stored.unmatched, local: true}
	}
	view := assemble(settings.Name, readings, now).withStoredRefusals(state, now)
	view.Instance = instance
	view.setRefusal(instance.ID, status.Refusal)
	return view
}

func storedReadings(state checkpoint.State, now time.Time) map[string]reading {
	members := map[string][]monitor.CollectionStatus{}
	for _, namespace := range slices.SortedFunc(maps.Keys(state.Collections), change.Namespace.Compare) {
		record := state.Collections[namespace]
		members[record.Worker] = append(members[record.Worker], monitor.CollectionStatus{Namespace: namespace, Stored: record})
	}
	readings := map[string]reading{}
	for name, worker := range state.Workers {
		r := storedReading(worker, now)
		r.Name = name
		r.Collections = members[name]
		r.unmatched = unmatched(worker.Selector, state)
		readings[name] = r
	}
	return readings
}

// unmatched returns the patterns of a worker for which no worker has a collection.
func unmatched(selector change.Selector, state checkpoint.State) (patterns []string) {
	matched := func(pattern change.Pattern) bool {
		for namespace, record := range state.Collections {
			if record.Worker != "" && pattern.Match(namespace) {
				return true
			}
		}
		return false
	}
	for _, pattern := range selector.Include {
		if !pattern.Exact() && !matched(pattern) {
			patterns = append(patterns, pattern.String())
		}
	}
	return patterns
}

func storedReading(worker checkpoint.Worker, now time.Time) reading {
	report := worker.Report
	r := reading{owner: report.Owner, rates: report.Rates,
		Activity: report.Activity, Throttled: report.Throttled, Problem: report.Problem, Lag: time.Duration(report.LagSeconds * float64(time.Second)),
		Position: worker.Position, OplogStart: report.OplogStart, Committed: report.Time, CatchUp: monitor.CatchUpStatus{CatchUp: report.CatchUp}}
	silence := now.Sub(report.Time)
	switch {
	case report.Activity == checkpoint.Finished:
		return r
	case report.Time.IsZero():
		r.down = true
		r.Lag = now.Sub(worker.Position.Clock())
		r.Problem = "no instance has started this worker: start `tailrace run`"
		return r
	case worker.Stopped:
		r.Problem = fmt.Sprintf("%s stopped %s ago, and no instance has taken over: start `tailrace run`, or see the log of one that runs", r.owner, Span(silence.Seconds()))
	case silence.Abs() > StaleAfter:
		r.Problem = fmt.Sprintf("%s has not reported for %s: it has died, or cannot reach Kafka or MongoDB; see its log, or start `tailrace run`", r.owner, Span(silence.Seconds()))
		if silence < 0 {
			r.Problem = fmt.Sprintf("the clock of %s is %s ahead of this one, so its report proves nothing: synchronize them", r.owner, Span(-silence.Seconds()))
		}
	case silence > rateLasts: // too soon to call it down, but nothing shows that it delivers
		r.silent = true
		r.rates = nil
		r.Lag += silence
		return r
	default:
		return r
	}
	// Nobody has looked since. At a steady rate of writes, the oplog's start moves as the clock does.
	r.down = true
	r.Lag += max(0, silence)
	if !r.OplogStart.IsZero() {
		r.OplogStart = r.OplogStart.Add(max(0, silence))
	}
	return r
}

func assemble(name string, readings map[string]reading, now time.Time) View {
	view := View{Name: name, Time: now.UTC(), Workers: []Worker{}}
	for _, name := range slices.Sorted(maps.Keys(readings)) {
		view.Workers = append(view.Workers, readings[name].worker(now))
	}
	return view
}

func (r reading) worker(now time.Time) Worker {
	w := Worker{Name: r.Name, Owner: r.owner, Committed: r.Committed.UTC(), Local: r.local, Retries: r.Retries, Reopens: r.Reopens, ThrottleTime: r.ThrottleTime,
		State: r.state(), Lag: seconds(r.Lag), Headroom: r.headroom(r.Position),
		Advice: r.CatchUp.Advice(), CatchUpEvents: r.CatchUp.Events, CatchUpOff: r.CatchUp.Off,
		Unmatched: r.unmatched, Silent: r.silent, Collections: make([]Collection, len(r.Collections))}
	if w.State == Stalled || w.State == Down { // a parked worker's problems are its collections'
		w.Problem = r.Problem
	}
	for i, status := range r.Collections {
		w.Collections[i] = r.collection(status, now)
	}
	return w
}

func (r reading) state() State {
	switch {
	case r.down:
		return Down
	case r.Activity == checkpoint.Parked:
		return Parked
	case r.Problem != "" && r.Problem != string(Starting):
		return Stalled
	case r.Problem != "" || r.Activity == "":
		return Starting
	case r.Activity == checkpoint.Running && r.Throttled:
		return Throttled
	case r.Activity == checkpoint.Running:
		return Streaming
	}
	return State(r.Activity)
}

func (r reading) collection(status monitor.CollectionStatus, now time.Time) Collection {
	record := status.Stored
	c := Collection{Name: status.Namespace.String(), Topic: record.Topic, Advice: record.Advice, DeadLetters: record.DeadLetters, Records: status.Records, Bytes: status.Bytes,
		State: r.state(), Lag: seconds(r.Lag), Headroom: r.headroom(cmp.Or(record.Position, r.Position))}
	if record.Copy != nil {
		c.Copy = &Progress{Rows: record.Copy.Rows, Total: max(record.Copy.Rows, record.Copy.Total)}
	}
	switch {
	case record.Parked != nil:
		c.State = Parked
		c.Reason = string(record.Parked.Reason)
		c.Problem = record.Parked.Message
		c.Lag = seconds(now.Sub(cmp.Or(record.Position, r.Position).Clock()))
	case c.State == Streaming && record.Missing && record.Purge == nil:
		c.State = Missing
	case c.State == Throttled:
		c.Rate = r.rates[status.Namespace]
	case c.State == Streaming:
		c.Rate = r.rates[status.Namespace]
		if record.Copy != nil {
			c.State = Copying
		} else if record.Purge != nil {
			c.State = Reconciling
		}
	}
	return c
}

func (r reading) headroom(position change.Position) *float64 {
	if r.OplogStart.IsZero() || position == "" || r.Activity == checkpoint.Finished {
		return nil
	}
	return new(seconds(position.Clock().Sub(r.OplogStart)))
}

func seconds(length time.Duration) float64 { return math.Max(0, float64(length.Milliseconds())/1000) }
