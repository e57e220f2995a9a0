package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tailrace/connector"
	"tailrace/internal/admin"
	"tailrace/internal/apply"
	"tailrace/internal/config"
)

// applyStatus reads the target alone, so it also works while apply is down.
func applyStatus(ctx context.Context, show func(context.Context, viewReader) error) error {
	settings, err := load(func(c config.Config) error { return c.Connector.Validate() })
	if err != nil {
		return err
	}
	to, err := connectTarget(settings)
	if err != nil {
		return err
	}
	defer to.Close()
	return show(ctx, func(ctx context.Context) (admin.View, error) {
		reports, err := apply.Reports(ctx, to, settings.Connector.Name)
		if topics := settings.Apply.Topics; len(topics) > 0 {
			reports = slices.DeleteFunc(reports, func(r apply.Report) bool { return !topics.Match(r.Topic) })
		}
		return applyView(settings.Connector.Name, apply.Status{Stored: reports}, time.Now()), err
	})
}

func liveApplyView(settings config.Config, status apply.Status, now time.Time) admin.View {
	view := applyView(settings.Connector.Name, status, now)
	view.Instance = &admin.Instance{ID: connector.Instance(), NotReady: status.NotReady, Standby: status.Standby,
		BufferBytes: status.BufferBytes, BufferLimit: int64(settings.Connector.Buffer)}
	return view
}

// applyView shows each topic as a worker with one collection.
func applyView(name string, status apply.Status, now time.Time) admin.View {
	workers := map[string]admin.Worker{}
	for i, report := range slices.Concat(status.Stored, status.Local) {
		worker := applyWorker(report, now)
		worker.Local = i >= len(status.Stored)
		workers[report.Topic] = worker
	}
	view := admin.View{Name: name, Applying: true, Time: now.UTC(), Workers: []admin.Worker{}}
	for _, topic := range slices.Sorted(maps.Keys(workers)) {
		view.Workers = append(view.Workers, workers[topic])
	}
	return view
}

func applyWorker(report apply.Report, now time.Time) admin.Worker {
	health := admin.Health{State: admin.Streaming, Problem: report.Problem, Lag: report.Lag}
	topic := admin.Collection{Name: report.Topic, Topic: report.Topic, Rate: report.Rate, Advice: report.Advice, Records: report.Records, Bytes: report.Bytes}
	if report.Total > 0 {
		topic.Copy = &admin.Progress{Rows: report.Done, Total: report.Total}
	}
	silence := now.Sub(report.Time)
	if silence > admin.StaleAfter {
		health.Lag, topic.Rate = health.Lag+silence.Seconds(), 0
	}
	switch {
	case report.Reason != "":
		health.State, health.Problem, topic.Reason = admin.Parked, "", report.Reason
	case silence > admin.StaleAfter:
		health.State = admin.Down
		health.Problem = fmt.Sprintf("%s has not reported for %s: it has ended or cannot reach the target; see its log, or start `tailrace apply`",
			report.Owner, admin.Span(silence.Seconds()))
	case report.Problem != "":
		health.State = admin.Stalled
	case report.Starting:
		health.State = admin.Starting
	}
	if topic.State, topic.Lag = health.State, health.Lag; health.State == admin.Parked {
		topic.Problem = report.Problem
	}
	return admin.Worker{Name: report.Topic, Owner: report.Owner, Health: health, Committed: report.Committed.UTC(),
		Retries: report.Retries, Collections: []admin.Collection{topic}}
}
