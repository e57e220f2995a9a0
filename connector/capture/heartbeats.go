package capture

import (
	"context"
	"log/slog"
	"time"

	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/connector/publish"
	"tailrace/internal/format"
)

// heartbeats publishes the records by which consumers of a Java connector's format know that it lives.
type heartbeats struct {
	enabled   bool // of all workers, this one does it
	settings  plan.Settings
	tracker   *progress.Tracker
	router    *router
	writer    *writer
	registrar *Registrar
	log       *slog.Logger

	route  *publish.Route
	last   time.Time
	warned time.Time // of a heartbeat that could not be made
}

// publish adds a heartbeat if one is due.
func (h *heartbeats) publish(ctx context.Context) (err error) {
	profile, position := h.settings.Heartbeats(), h.tracker.Worker().Position
	interval := profile.Format.HeartbeatInterval()
	if !h.enabled || interval == 0 || time.Since(h.last) < interval || !position.IsToken() {
		return nil
	}
	var record format.Record
	var due bool
	failure := h.registrar.withIDs(ctx, func() (err error) {
		record, due, err = profile.Format.Heartbeat(&h.writer.output, h.settings.Name, position)
		return err
	})
	if failure != nil && time.Since(h.warned) > time.Minute { // a heartbeat is not worth holding events back for
		h.warned = time.Now()
		h.log.Warn("heartbeats are left out", "cause", failure.Error())
	}
	if failure != nil {
		h.last = time.Now()
	}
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
