package connector

import (
	"maps"
	"slices"

	"tailrace/connector/monitor"
)

// Status is how this instance is doing.
type Status struct {
	NotReady     []string // reasons; none when it is ready
	Standby      string   // why it holds no worker, if it holds none
	Refusal      string   // of the latest settings
	BufferBytes  int64    // in use
	NoOplogStart string   // why the oplog's start is unknown, if it is
	Workers      []monitor.WorkerStatus
}

// Status is safe to call at any time.
func (c *Connector) Status() Status {
	status := Status{BufferBytes: c.budget.Used(), Refusal: c.Process.Refusal()}
	status.NoOplogStart = c.oplog.whyUnknown()
	monitors := c.instance.Monitors()
	for _, name := range slices.Sorted(maps.Keys(monitors)) {
		worker := monitors[name].Status()
		status.Workers = append(status.Workers, worker)
		if worker.Problem != "" {
			status.NotReady = append(status.NotReady, name+": "+worker.Problem)
		}
	}
	notReady, standby := c.instance.Standing(func(unit string) bool { return monitors[unit] != nil }, "other instances hold every worker")
	if cause := c.starting.Problem(0); cause != nil {
		notReady = cause.Error()
	}
	if notReady != "" {
		status.NotReady = append(status.NotReady, notReady)
	}
	status.Standby = standby
	return status
}
