package apply

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

// Status is how an instance is doing.
type Status struct {
	NotReady    []string // reasons; none when it is ready
	Standby     string   // why it holds no topic, if it holds none
	Refusal     string   // of the latest settings
	BufferBytes int64
	Local       []Report // of the topics that it holds
	Stored      []Report // of all topics, as their owners last said
}

// Status does no I/O, and is safe to call at any time.
func (a *Applier) Status() Status {
	monitors, topics := a.instance.Monitors(), a.clients.topics.list().names
	status := Status{BufferBytes: a.clients.budget.Used(), Refusal: a.Process.Refusal()}
	if stored := a.stored.Load(); stored != nil {
		status.Stored = *stored
	}
	started := func(unit string) bool {
		return !slices.ContainsFunc(topics, func(topic string) bool { return monitors[topic] == nil && a.settings.unitOf(topic) == unit })
	}
	idle := "other instances hold every topic"
	if len(topics) == 0 {
		idle = "no topic matches TAILRACE_APPLY_TOPICS yet"
	}
	notReady, standby := a.instance.Standing(started, idle)
	status.Standby = standby
	if cause := problem(a.health, notReady == supervise.Starting); cause != "" {
		status.NotReady = append(status.NotReady, cause)
	}
	for _, topic := range slices.Sorted(maps.Keys(monitors)) {
		report := monitors[topic].status()
		report.Refusal = status.Refusal
		status.Local = append(status.Local, report)
		switch {
		case report.Reason != "":
			status.NotReady = append(status.NotReady, topic+": parked: "+report.Problem)
		case report.Problem != "":
			status.NotReady = append(status.NotReady, topic+": "+report.Problem)
		case report.Starting:
			status.NotReady = append(status.NotReady, topic+": "+supervise.Starting)
		}
	}
	if notReady != "" {
		status.NotReady = append(status.NotReady, notReady)
	}
	return status
}

// ReportInterval keeps the reports of many topics from being a load.
func ReportInterval(topics int) time.Duration {
	return time.Second + min(time.Duration(topics)*4*time.Millisecond, 3*time.Second)
}

func (a *Applier) reportInterval() time.Duration {
	return ReportInterval(len(a.clients.topics.list().names))
}

func (a *Applier) report(ctx context.Context) error {
	if err := a.clients.store.saveReports(ctx, a.Status().Local); err != nil {
		return err
	}
	reports, err := a.clients.store.loadReports(ctx)
	if err != nil {
		return err
	}
	topics := a.clients.topics.list().names
	reports = slices.DeleteFunc(reports, func(r Report) bool { return !slices.Contains(topics, r.Topic) })
	a.stored.Store(&reports)
	return nil
}

// Reports returns what the instances of a name last stored on the target.
func Reports(ctx context.Context, to *mongodb.Client, name string) ([]Report, error) {
	return store{to, name}.loadReports(ctx)
}

// endWhenRefused ends an instance whose topics all wait for other settings, unless a pattern may bring more.
func (a *Applier) endWhenRefused(ctx context.Context) error {
	for ; ctx.Err() == nil && !a.settings.Topics.hasPattern(); supervise.Sleep(ctx, pollInterval) {
		local := a.Status().Local
		if len(local) >= len(a.settings.Topics) && !slices.ContainsFunc(local, func(r Report) bool { return r.Reason != string(refused) }) {
			return errors.New("every topic is refused: " + local[0].Problem)
		}
	}
	return nil
}
