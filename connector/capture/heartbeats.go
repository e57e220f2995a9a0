package capture

import (
	"context"
	"time"

	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/connector/publish"
)

// heartbeats publishes the records by which consumers of a Java connector's format know that it lives.
type heartbeats struct {
	enabled  bool // of all workers, this one does it
	settings plan.Settings
	tracker  *progress.Tracker
	router   *router
	writer   *writer

	route *publish.Route
	last  time.Time
}

// publish adds a heartbeat if one is due.
func (h *heartbeats) publish(ctx context.Context) (err error) {
	profile, position := h.settings.Heartbeats(), h.tracker.Worker().Position
	interval := profile.Format.HeartbeatInterval()
	if !h.enabled || interval == 0 || time.Since(h.last) < interval || !position.IsToken() {
		return nil
	}
	record, due := profile.Format.Heartbeat(&h.writer.output, h.settings.Name, position)
	if !due {
		return nil
	}
	if h.route == nil {
		h.route, err = h.router.openShared(ctx, h.settings.HeartbeatSpec(record.Topic))
		if err != nil {
			return err
		}
	}
	h.last = time.Now()
	return h.writer.addShared(h.route, &record, false)
}
