package admin

import (
	"cmp"
	"slices"
	"strings"

	"tailrace/checkpoint"
)

// connectState is a state as Kafka Connect names it.
type connectState string

const (
	running    connectState = "RUNNING"
	paused     connectState = "PAUSED"
	stopped    connectState = "STOPPED"
	failed     connectState = "FAILED"
	unassigned connectState = "UNASSIGNED"
	restarting connectState = "RESTARTING"
)

var connectStates = map[State]connectState{
	Missing:   running,
	Streaming: running, Copying: running, Reconciling: running, Throttled: running,
	Paused: paused, Stopped: stopped, Finished: stopped,
	Parked: failed, Stalled: failed,
	Down: unassigned, Starting: unassigned,
}

type connectStatus struct {
	Name      string       `json:"name"`
	Connector stateReport  `json:"connector"`
	Tasks     []taskStatus `json:"tasks"`
	Type      string       `json:"type"`
}

type stateReport struct {
	State    connectState `json:"state"`
	WorkerID string       `json:"worker_id"`
	Version  string       `json:"version"`
	Trace    string       `json:"trace,omitempty"`
}

type taskStatus struct {
	ID int `json:"id"`
	stateReport
}

func (c *connect) control() checkpoint.Activity {
	control, _ := c.checkpoints.Signals()
	return control.Activity
}

// taskWorkers returns the workers that count as tasks. A stopped connector has none.
func (c *connect) taskWorkers(view View) []Worker {
	if c.control() == checkpoint.Halted {
		return nil
	}
	return view.Workers
}

func (c *connect) status(view View) connectStatus {
	status := connectStatus{Name: c.name, Connector: connectorReport(view, c.control()), Tasks: []taskStatus{}, Type: "source"}
	status.Connector.Version = c.version
	for i, worker := range c.taskWorkers(view) {
		report := taskReport(worker)
		report.Version = c.version
		status.Tasks = append(status.Tasks, taskStatus{i, report})
	}
	return status
}

// connectorReport says RUNNING only while some collection is delivered, where
// Connect says it whatever has become of the tasks.
func connectorReport(view View, control checkpoint.Activity) stateReport {
	report := stateReport{State: unassigned, WorkerID: view.Instance.ID}
	delivers := func(w Worker) bool {
		return slices.ContainsFunc(w.rows(), func(c Collection) bool { return connectStates[c.State] == running })
	}
	broken := slices.IndexFunc(view.Workers, func(w Worker) bool { return taskReport(w).State == failed })
	switch {
	case control == checkpoint.Paused:
		report.State = paused
	case control == checkpoint.Halted:
		report.State = stopped
	case slices.ContainsFunc(view.Workers, delivers):
		report.State = running
	case broken >= 0:
		report.State = failed
		report.Trace = taskReport(view.Workers[broken]).Trace
	default:
		report.Trace = strings.Join(view.Instance.NotReady, "\n")
	}
	return report
}

// taskReport fails a task for one parked collection, so that a monitor of tasks sees it.
func taskReport(worker Worker) stateReport {
	const mostCauses = 10
	report := stateReport{State: connectStates[worker.State], WorkerID: worker.Owner}
	var causes []string
	for _, collection := range worker.Collections {
		if collection.State == Parked && len(causes) < mostCauses {
			causes = append(causes, collection.Name+" is parked: "+collection.Problem)
		}
	}
	if len(causes) > 0 && report.State == running {
		report.State = failed
	}
	if report.State == failed || report.State == unassigned {
		report.Trace = cmp.Or(worker.Problem, strings.Join(causes, "\n"))
	}
	return report
}
