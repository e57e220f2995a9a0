package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

const anotherCluster = "this is another cluster or a restored copy"

// history notices changes that can no longer be read: the oplog has moved on,
// or the stored positions are from another cluster.
type history struct {
	policy      plan.OnHistoryLost
	source      Source
	tracker     *progress.Tracker
	collections collections
	catalog     *catalog
	parker      *parker
	auditor     *auditor
	log         *slog.Logger

	expecting []*collection // listed with a UUID that the stream has yet to explain
}

// uuidsHold is false where a UUID can change with no event: resharding on 5.0.
func (h *history) uuidsHold() bool {
	server := h.source.Server()
	return server.Major >= 6 || !server.Sharded
}

// listedAsStored reports whether a collection is listed with the stored UUID, or with one that the user may not see.
func listedAsStored(c *collection) bool {
	return c.HasHad(c.info.UUID) || c.info.Kind != "" && c.info.UUID == ""
}

// expectUUIDs takes stored collections as they were listed just before a cluster time.
func (h *history) expectUUIDs(stored []*collection, now bson.Timestamp) {
	for _, c := range stored {
		switch {
		case c.HasHad(c.info.UUID):
			c.Confirm()
		case h.uuidsHold() && !listedAsStored(c):
			h.tracker.Expect(c.Collection, c.info.UUID, now)
			h.expecting = append(h.expecting, c)
		}
	}
}

// checkUUIDs gives up the history of collections for whose new UUID the stream has shown no reason.
func (h *history) checkUUIDs(ctx context.Context) error {
	for _, c := range h.expecting {
		if !h.tracker.Unexplained(c.Collection) {
			continue
		}
		// A collection is also unlisted while the user has no privilege on it.
		if err := h.catalog.describe(ctx, c); err != nil {
			return err
		}
		if listedAsStored(c) {
			c.SetUUID(c.Record().UUID)
		} else if err := h.lose(ctx, c, "the collection is not the one that was being read, and no drop or rename explains that: "+anotherCluster); err != nil {
			return err
		}
	}
	h.expecting = slices.DeleteFunc(h.expecting, func(c *collection) bool { return !c.Expecting() })
	return nil
}

// recognise reports whether an event is a change to the collection that was being
// read. If it is of another collection, the history is lost.
// What movePrimary does changes nothing for consumers.
func (h *history) recognise(ctx context.Context, c *collection, event *change.Event) (bool, error) {
	uuid := change.UUID(event.Position)
	switch {
	case !h.uuidsHold():
		return true, nil
	case c.Recognise(uuid) && (event.Op != change.Drop || c.Record().PreviousUUID == ""):
		return true, nil
	case !h.source.Server().Sharded || !c.MayHaveMoved(string(uuid)) && !c.info.Moved.After(event.Time()):
	case event.Op == change.Drop:
		return h.dropsCollection(ctx, c, string(uuid))
	default:
		c.Move(string(uuid))
		return event.Op != change.Create, nil
	}
	return false, h.lose(ctx, c, "an event belongs to another collection of that name, and no drop or rename explains that: "+anotherCluster)
}

// dropsCollection tells the drop of a collection that has been on two shards from
// that of the copy which movePrimary leaves behind.
func (h *history) dropsCollection(ctx context.Context, c *collection, dropped string) (bool, error) {
	if err := h.catalog.describe(ctx, c); err != nil {
		return false, err
	}
	return c.info.Kind == "" || !c.DroppedLeftover(dropped, c.info.UUID, h.source.Server().Major < 8), nil
}

// checkCluster catches a cluster that has the same UUIDs and another past.
func (h *history) checkCluster(ctx context.Context, now bson.Timestamp) error {
	const clockSlack = 10 // seconds by which a new primary's or a mongos's time may trail
	seen := map[checkpoint.Witness]bool{}
	inOplog := map[checkpoint.Witness]bool{{}: true}
	belongs := func(position change.Position, published checkpoint.Witness) (bool, error) {
		if position.Time().T > now.T+clockSlack {
			return false, nil
		}
		if _, asked := inOplog[published]; !asked {
			saw, err := h.source.Saw(ctx, published.Namespace, published.Position)
			if err != nil && !errors.Is(err, source.ErrHistoryLost) && !mongodb.Rejected(err) && !mongodb.Unauthorized(err) {
				return false, err
			}
			seen[published] = saw
			inOplog[published] = saw || err != nil
		}
		return inOplog[published], nil
	}
	for _, c := range h.collections.running() {
		position, published := h.tracker.Position(c.Collection), h.tracker.LastPublished(c.Collection)
		ours, err := belongs(position, published)
		if seen[published] && published.Position <= position {
			c.Confirm()
		}
		if err == nil && !ours {
			err = h.lose(ctx, c, "the oplog lacks changes that were published: "+anotherCluster)
		}
		if err != nil {
			return err
		}
	}
	worker := h.tracker.Worker()
	ours, err := belongs(worker.Position, worker.Witness)
	if err != nil || ours {
		return err
	}
	h.tracker.ForgetLastPublished()
	return h.moveWorker(now)
}

// oplogLost gives up the oldest positions: those from which the cursor was reading.
func (h *history) oplogLost(ctx context.Context, cause error) error {
	why := "the oplog no longer reaches back to "
	if code := mongodb.Code(cause); code != 0 {
		why = fmt.Sprintf("MongoDB answers with error %d, as after the removal of a shard, and cannot resume a stream from ", code)
	}
	oldest, _ := h.tracker.Start()
	oldest = max(oldest, h.tracker.Cursor())
	workersToo := h.tracker.Worker().Position <= oldest
	now, err := h.source.Now(ctx)
	if err != nil {
		return err
	}
	if workersToo { // collections that were created in the gap have lost their first events
		listed, err := h.catalog.list(ctx)
		if err != nil {
			return err
		}
		if err := h.catalog.prepare(ctx, h.catalog.addListed(listed)); err != nil {
			return err
		}
	}
	for _, c := range h.collections.running() {
		if position := h.tracker.Position(c.Collection); position <= oldest {
			if err := h.lose(ctx, c, why+position.Clock().Format(time.RFC3339)); err != nil {
				return err
			}
		}
	}
	if !workersToo {
		return nil
	}
	return h.moveWorker(now)
}

// moveWorker gives up the worker's own position. Under a pattern, collections may
// have come and gone since then, and have no name left under which to report that.
func (h *history) moveWorker(now bson.Timestamp) error {
	if worker := h.tracker.Worker(); worker.Selector.Include.Open() {
		message := fmt.Sprintf("history of %s is lost from %s to %s: a collection that was created and removed in that time is not published",
			worker.Selector.Include, worker.Position.Clock().Format(time.RFC3339), change.At(now).Clock().Format(time.RFC3339))
		h.log.Warn(message)
		if err := h.auditor.note(h.catalog.unit.Scope, string(checkpoint.HistoryLost), message); err != nil {
			return err
		}
	}
	h.tracker.MoveWorker(now)
	return nil
}

// lose deals with a collection some of whose changes can no longer be read.
func (h *history) lose(ctx context.Context, c *collection, why string) error {
	message := fmt.Sprintf("history of %s is lost: %s", c.Namespace, why)
	if err := h.catalog.withholdIfReplaced(ctx, c); err != nil {
		return h.parker.parkOn(c, err, checkpoint.Park{})
	}
	if h.policy == plan.HistoryStop {
		return h.parker.parkOn(c, parkFor(checkpoint.HistoryLost, fmt.Errorf("%s; set TAILRACE_ON_HISTORY_LOST=snapshot to copy it again, "+
			"or run `tailrace checkpoints reset %s`", message, c.Namespace.ShellWord())), checkpoint.Park{Witness: h.tracker.LastPublished(c.Collection)})
	}
	now, err := h.source.Now(ctx)
	if err != nil {
		return err
	}
	message += "; copying it again"
	h.log.Warn(message, "ns", c.Namespace.String())
	if err := h.auditor.note(c.Namespace, string(checkpoint.HistoryLost), message); err != nil {
		return err
	}
	h.tracker.StartOver(c.Collection, now)
	return nil
}
