package apply

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tailrace/internal/mongodb"
)

// Status is how an instance is doing.
type Status struct {
	NotReady    []string // reasons; none when it is ready
	Standby     string   // why it holds no topic, if it holds none
	BufferBytes int64
	Local       []Report // of the topics that it holds
	Stored      []Report // of all topics, as their owners last said
}

// hold notes that a topic is held here, or with nil that it is not.
func (a *Applier) hold(topic string, m *monitor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.monitors[topic] = m; m == nil {
		delete(a.monitors, topic)
	}
}

// Status does no I/O, and is safe to call at any time.
func (a *Applier) Status() Status {
	a.mu.Lock()
	membership, monitors, stored := a.group, maps.Clone(a.monitors), a.stored
	a.mu.Unlock()

	status := Status{BufferBytes: a.budget.Used(), Stored: stored}
	if problem := a.health.status().Problem; problem != "" {
		status.NotReady = append(status.NotReady, problem)
	}
	for _, topic := range slices.Sorted(maps.Keys(monitors)) {
		report := monitors[topic].status()
		switch status.Local = append(status.Local, report); {
		case report.Reason != "":
			status.NotReady = append(status.NotReady, topic+": parked: "+report.Problem)
		case report.Problem != "":
			status.NotReady = append(status.NotReady, topic+": "+report.Problem)
		case report.Starting:
			status.NotReady = append(status.NotReady, topic+": starting")
		}
	}
	if membership == nil {
		status.NotReady = append(status.NotReady, "starting")
		return status
	}
	switch member := membership.Status(); {
	case !member.Joined && member.Problem != nil:
		status.NotReady = append(status.NotReady, "joining the group: "+member.Problem.Error())
	case slices.ContainsFunc(a.census().topics, func(topic string) bool {
		return monitors[topic] == nil && slices.Contains(member.Held, a.unitOf(topic))
	}):
		status.NotReady = append(status.NotReady, "starting")
	case len(monitors) > 0:
	case member.Superseded:
		status.Standby = "a newer instance runs with other settings"
	case len(a.census().topics) == 0:
		status.Standby = "no topic matches TAILRACE_APPLY_TOPICS yet"
	default:
		status.Standby = "other instances hold every topic"
	}
	return status
}

// reportInterval keeps the reports of many topics from being a load.
func (a *Applier) reportInterval() time.Duration {
	return time.Second + min(time.Duration(len(a.census().topics))*4*time.Millisecond, 3*time.Second)
}

func (a *Applier) report(ctx context.Context) error {
	if err := a.store.saveReports(ctx, a.Status().Local); err != nil {
		return err
	}
	reports, err := a.store.loadReports(ctx)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stored = slices.DeleteFunc(reports, func(r Report) bool { return !slices.Contains(a.census().topics, r.Topic) })
	return nil
}

// Reports returns what the instances of a name last stored on the target.
func Reports(ctx context.Context, to *mongodb.Client, name string) ([]Report, error) {
	return newStore(to.Driver(), name).loadReports(ctx)
}

// noteRefusal ends an instance whose topics all wait for other settings, unless a pattern may bring more.
func (a *Applier) noteRefusal() {
	local := a.Status().Local
	if len(local) < len(a.settings.Topics) || len(a.settings.Topics.names()) < len(a.settings.Topics) ||
		slices.ContainsFunc(local, func(r Report) bool { return r.Reason != string(refused) }) {
		return
	}
	a.end(errors.New("every topic is refused: " + local[0].Problem))
}
