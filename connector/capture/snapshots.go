package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/time/rate"

	"tailrace/checkpoint"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

const (
	// A round asks for further pages for roundTime, while the stream waits, and
	// for none once the stream is staleAfter behind. An event can meet three rounds.
	roundTime  = 80 * time.Millisecond
	staleAfter = 400 * time.Millisecond

	smallestPage = 128 << 10
)

var errSnapshotEnded = errors.New("the collection was parked, or its snapshot begun again")

// snapshots publishes a collection's documents as rows.
type snapshots struct {
	source  Source
	tracker *progress.Tracker
	catalog *catalog
	emitter *emitter
	writer  *writer
	auditor *auditor
	parker  *parker
	rate    *rate.Limiter // nil for no cap
	log     *slog.Logger

	pageBytes int
}

// round publishes pages of the unfinished ranges, all as of the settled time.
func (s *snapshots) round(ctx context.Context, c *collection) error {
	snapshot, began := c.Task.Snapshot(), time.Now()
	if len(snapshot.Ranges) == 0 {
		if err := s.begin(ctx, c); err != nil {
			return err
		}
	}
	if c.info.HiddenKey && c.Profile.Format.Key == format.KeyDocumentKey {
		return parkFor(checkpoint.Unencodable, fmt.Errorf("a snapshot of %s under TAILRACE_KEY=document-key needs its shard key: "+
			`grant the MongoDB user find on {db: "config", collection: "collections"}, and restart`, c.Namespace))
	}
	scan := s.scanOf(c)
	more := func() bool {
		return s.rate == nil && time.Since(began) < roundTime && s.tracker.Lag(time.Now()) < staleAfter
	}
	err := s.source.Scan(ctx, scan, s.tracker.Settled(), more, func(pages []source.Rows) error { return s.publishPages(ctx, c, pages) })
	c.pageRows = scan.Rows
	switch {
	case errors.Is(err, errSnapshotEnded):
		return nil
	case errors.Is(err, source.ErrQueryFailed):
		return s.filterFailed(c, err)
	case err != nil || len(snapshot.Ranges) > 0:
		return err
	}
	return s.finish(c, snapshot)
}

// filterFailed gives up a snapshot under an operator's query, since a mistake in that must not stop the collection.
func (s *snapshots) filterFailed(c *collection, cause error) error {
	if c.Task.Snapshot().Filter == nil {
		return parkFor(checkpoint.Unreadable, fmt.Errorf("%w for a document in %s: make TAILRACE_FILTER and TAILRACE_SNAPSHOT_FILTER tolerate its values, and restart", cause, c.Namespace))
	}
	message := fmt.Sprintf("the snapshot of %s is abandoned: %v", c.Namespace, cause)
	s.log.Error(message, "ns", c.Namespace.String())
	c.Task.Abandon(message)
	return s.auditor.note(c.Namespace, "request", message)
}

// begin cuts the collection into ranges. A document beyond the last is inserted
// after this round, and so comes with the stream.
func (s *snapshots) begin(ctx context.Context, c *collection) error {
	if only := c.Task.Snapshot().Only; only != nil {
		c.Task.BeginSnapshot([]checkpoint.Range{{}}, int64(len(only)))
		return nil
	}
	if err := s.catalog.describeOnce(ctx, c); err != nil {
		return err
	}
	c.pageRows = 0
	total, err := s.source.Count(ctx, c.Namespace)
	if err != nil {
		return err
	}
	cut, err := s.source.Cut(ctx, source.View{Namespace: c.Namespace, Info: c.info, At: s.tracker.Settled()}, total)
	if err != nil {
		return err
	}
	if err := s.announce(ctx, c); err != nil {
		return err
	}
	var ranges []checkpoint.Range
	for _, span := range cut {
		ranges = append(ranges, checkpoint.Range{After: span.After, Through: span.Through})
	}
	c.Task.BeginSnapshot(ranges, total)
	return nil
}

// announce tells the audit topic of a snapshot, unless that is partial or the collection does not exist.
func (s *snapshots) announce(ctx context.Context, c *collection) error {
	if c.Task.Snapshot().Partial() || c.info.Kind == "" {
		return nil
	}
	indexes, err := s.source.Indexes(ctx, c.Namespace)
	if err != nil {
		return err
	}
	if err := s.auditor.snapshotBegins(c, indexes); err != nil {
		return err
	}
	c.Task.Announced()
	return nil
}

func (s *snapshots) finish(c *collection, snapshot *checkpoint.Copy) error {
	c.Task.FinishSnapshot()
	if snapshot.Rows > 0 {
		s.log.Info("copied", "ns", c.Namespace.String(), "documents", snapshot.Rows)
	}
	if snapshot.Partial() || c.info.Kind == "" { // it was not announced either
		return nil
	}
	return s.auditor.snapshotEnds(c)
}

// scanOf returns a scan of what a snapshot has yet to publish.
func (s *snapshots) scanOf(c *collection) *source.Scan {
	scan := &source.Scan{Info: c.info, Rows: c.pageRows, PageBytes: s.pageBytes, Query: c.Profile.QueryOf(c.Task.Snapshot()),
		Shape: source.Shape{Namespace: c.Namespace, ShardKey: c.info.ShardKey, Pipeline: c.Profile.Pipeline, Op: change.Snapshot}}
	for _, span := range c.Task.Snapshot().Ranges {
		scan.Ranges = append(scan.Ranges, source.Range{After: span.After, Through: span.Through})
	}
	for _, id := range c.Task.Snapshot().Only {
		scan.Only = append(scan.Only, source.ID(id))
	}
	if s.rate != nil {
		scan.MostRows = s.rate.Burst()
	}
	return scan
}

// publishPages emits a set of pages, and after it the checkpoint that covers it.
func (s *snapshots) publishPages(ctx context.Context, c *collection, pages []source.Rows) error {
	snapshot := c.Task.Snapshot()
	hasRows := func(page source.Rows) bool { return len(page.Documents) > 0 }
	if s.source.Server().Sharded && c.publishesDeltas() && slices.ContainsFunc(pages, hasRows) { // see transactions
		now, err := s.source.Now(ctx)
		if err != nil {
			return err
		}
		c.Task.RowsRead(now)
	}
	// From the last, so that a finished range can go without moving those to come.
	for i, page := range slices.Backward(pages) {
		if s.rate != nil {
			now := time.Now()
			c.Task.Delay(now.Add(s.rate.ReserveN(now, min(len(page.Documents), s.rate.Burst())).DelayFrom(now)))
		}
		if err := s.publishPage(ctx, c, i, page); err != nil {
			return err
		}
		if c.Parked() || c.Task.Snapshot() != snapshot {
			return errSnapshotEnded
		}
		if page.Through != nil {
			c.Task.AdvanceRange(i, 0, page.Through)
		}
		if page.Last {
			c.Task.FinishRange(i, s.tracker.Settled())
		}
	}
	if len(snapshot.Ranges) == 0 { // the checkpoint must wait for the audit record that ends the snapshot
		return nil
	}
	s.tracker.EndRows(c.Collection)
	return s.writer.flush(true)
}

// publishPage moves a range on by the rows that it emits: all, or those before one that parks the collection.
func (s *snapshots) publishPage(ctx context.Context, c *collection, index int, page source.Rows) error {
	rows := page.Documents
	duplicate := s.firstDuplicateID(c, rows)
	endsSnapshot := page.Last && len(c.Task.Snapshot().Ranges) == 1
	position, done := s.writer.rowPositions(), 0
	ahead := &s.writer.output.Ahead
	defer ahead.End()
	expectRows(ahead, c, page)
	s.emitter.router.upcoming = upcomingRows(c, page)
	defer func() { s.emitter.router.upcoming = nil }()
	err := page.Each(func(i int, row *change.Event) error {
		if i >= duplicate {
			return nil
		}
		ahead.Turn(i)
		row.Position = position()
		row.Last = endsSnapshot && i == len(rows)-1
		done = i
		return s.emitter.emit(ctx, c, row)
	})
	if err == nil {
		done = duplicate
	}
	if err == nil && duplicate < len(rows) {
		err = duplicateID(c, source.ID(rows[duplicate]))
	}
	for done > 0 && done < len(rows) && source.SameID(rows[done-1], rows[done]) { // a range cannot begin between the two
		done--
	}
	if done > 0 {
		c.Task.AdvanceRange(index, done, source.IDDocument(source.ID(rows[done-1])))
	}
	if err == nil {
		return nil
	}
	return s.parker.parkOn(c, err, checkpoint.Park{Row: source.IDDocument(source.ID(rows[done])), Range: index})
}

// firstDuplicateID returns the index of the first row that shares its key with the next, or the number of rows.
func (s *snapshots) firstDuplicateID(c *collection, rows []bsoncore.Document) int {
	if s.source.Server().Sharded && (c.traits.ByID || c.info.HiddenKey && !c.traits.Outbox) {
		var this, next []byte
		for i, row := range rows {
			next = format.AppendIdentity(next[:0], source.ID(row))
			if slices.Equal(this, next) {
				return i - 1
			}
			this, next = next, this
		}
	}
	return len(rows)
}
