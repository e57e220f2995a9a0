package admin

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"tailrace/connector/plan"
	"tailrace/internal/apply"
	"tailrace/internal/supervise"
)

// LiveApplyView is ApplyView with what only an instance itself knows.
func LiveApplyView(settings plan.Settings, status apply.Status, now time.Time) View {
	view := ApplyView(settings.Name, status, now)
	view.Instance = &Instance{ID: supervise.Name(), NotReady: status.NotReady, Standby: status.Standby,
		BufferBytes: status.BufferBytes, BufferLimit: int64(settings.Buffer)}
	view.setRefusal(view.Instance.ID, status.Refusal)
	return view
}

// ApplyView shows each topic as a worker with one collection.
func ApplyView(name string, status apply.Status, now time.Time) View {
	workers := map[string]Worker{}
	for i, report := range slices.Concat(status.Stored, status.Local) {
		worker := applyWorker(report, now)
		worker.Local = i >= len(status.Stored)
		// A report is written, and then read, once in each interval.
		worker.Silent = worker.State == Streaming && now.Sub(report.Time) > 2*apply.ReportInterval(len(status.Stored))+time.Second
		workers[report.Topic] = worker
	}
	view := View{Name: name, Applying: true, Time: now.UTC(), Workers: []Worker{}}
	for _, report := range status.Stored {
		if report.Refusal != "" && now.Sub(report.Time) <= StaleAfter {
			view.setRefusal(report.Owner, report.Refusal)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(workers)) {
		view.Workers = append(view.Workers, workers[topic])
	}
	return view
}

func applyWorker(report apply.Report, now time.Time) Worker {
	health := Health{State: Streaming, Problem: report.Problem, Lag: report.Lag}
	topic := Collection{Name: report.Topic, Topic: report.Topic, Rate: report.Rate, Advice: report.Advice, Records: report.Records, Bytes: report.Bytes}
	if report.Total > 0 {
		topic.Copy = &Progress{Rows: report.Done, Total: report.Total}
	}
	silence := now.Sub(report.Time)
	if silence > StaleAfter {
		health.Lag += silence.Seconds()
		topic.Rate = 0
	}
	switch {
	case report.Reason != "":
		health.State = Parked
		health.Problem = ""
		topic.Reason = report.Reason
	case silence > StaleAfter:
		health.State = Down
		health.Problem = fmt.Sprintf("%s has not reported for %s: it has ended or cannot reach the target; see its log, or start `tailrace apply`",
			report.Owner, Span(silence.Seconds()))
	case report.Problem != "":
		health.State = Stalled
	case report.Starting:
		health.State = Starting
	}
	topic.State = health.State
	topic.Lag = health.Lag
	if health.State == Parked {
		topic.Problem = report.Problem
	}
	return Worker{Name: report.Topic, Owner: report.Owner, Health: health, Committed: report.Committed.UTC(),
		Retries: report.Retries, Collections: []Collection{topic}}
}
