package connector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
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

var errCopyEnded = errors.New("the collection was parked, or its copy begun again")

// copyRound publishes pages of the unfinished ranges, all as of the settled
// time. A failure of MongoDB puts the rest off, so that the stream does not wait for it.
func (s *session) copyRound(ctx context.Context, c *collection) error {
	copying, at, began := c.record.Copy, s.settled, time.Now()
	scan, err := s.scanOf(ctx, c)
	if err != nil {
		return s.putOff(ctx, c, err)
	}
	more := func() bool {
		return s.settings.SnapshotRate == 0 && time.Since(began) < roundTime && time.Since(s.fresh) < staleAfter
	}
	next := func(ctx context.Context) ([]source.Rows, error) { return scan.Next(ctx, at) }
	err = scan.Each(ctx, more, next, func(pages []source.Rows) error { return s.publishPages(ctx, c, pages) })
	switch c.pageRows = scan.Rows; {
	case errors.Is(err, errCopyEnded):
		return nil
	case err != nil:
		return s.putOff(ctx, c, err)
	}
	s.monitor.copying.passed()
	if len(copying.Ranges) > 0 {
		return nil
	}
	if c.record.Copy = nil; copying.Rows > 0 {
		s.log.Info("copied", "ns", c.namespace.String(), "documents", copying.Rows)
	}
	if copying.Only != nil || c.info.Kind == "" { // its beginning was not reported either
		return nil
	}
	return s.auditCopied(c)
}

func (s *session) putOff(ctx context.Context, c *collection, err error) error {
	var terminal *parking
	switch {
	case errors.As(err, &terminal) || s.out.ctx.Err() != nil:
		return s.parkOn(c, err, checkpoint.Park{})
	case errors.Is(err, source.ErrNoSnapshot): // the stream must get further first
		c.notBefore(bson.Timestamp{T: s.settled.T, I: s.settled.I + 1})
	case source.Unreadable(err):
		return s.parkOn(c, parkFor(checkpoint.Unreadable, err), checkpoint.Park{})
	case ctx.Err() == nil:
		s.monitor.copying.failed(err)
		c.retryAt = time.Now().Add(time.Second / 2)
	}
	return nil
}

// scanOf returns a scan of what a copy has yet to publish.
func (s *session) scanOf(ctx context.Context, c *collection) (*source.Scan, error) {
	copying := c.record.Copy
	if len(copying.Ranges) == 0 {
		if err := s.beginCopy(ctx, c); err != nil {
			return nil, err
		}
	}
	if c.info.HiddenKey && c.profile.Format.Key == format.KeyDocumentKey {
		return nil, parkFor(checkpoint.Unencodable, fmt.Errorf("a copy of %s under TAILRACE_KEY=document-key needs its shard key: "+
			`grant the MongoDB user find on {db: "config", collection: "collections"}, and restart`, c.namespace))
	}
	scan := &source.Scan{Reader: s.reader, Info: c.info, Rows: c.pageRows,
		Shape:     source.Shape{Namespace: c.namespace, ShardKey: c.info.ShardKey, Pipeline: c.profile.Pipeline, Op: change.Snapshot},
		PageBytes: max(s.out.usual/len(s.plan.Units), smallestPage)} // every worker may be copying
	for _, span := range copying.Ranges {
		scan.Ranges = append(scan.Ranges, source.Range{After: span.After, Through: span.Through})
	}
	for _, id := range copying.Only {
		scan.Only = append(scan.Only, source.ID(id))
	}
	if s.settings.SnapshotRate > 0 {
		scan.MostRows = s.copyRate.Burst()
	}
	return scan, nil
}

// beginCopy cuts the collection into ranges. A document beyond the last is
// inserted after this round, and so comes with the stream.
func (s *session) beginCopy(ctx context.Context, c *collection) error {
	copying := c.record.Copy
	if copying.Only != nil {
		copying.Ranges, copying.Total = []checkpoint.Range{{}}, int64(len(copying.Only))
		return nil
	}
	info, err := s.reader.Describe(ctx, c.namespace)
	if err != nil {
		return err
	}
	s.reopen, c.info, c.pageRows = s.reopen || info.HasImages() != c.info.HasImages(), info, 0
	if copying.Total, err = s.reader.Count(ctx, c.namespace); err != nil {
		return err
	}
	ranges, err := s.reader.Cut(ctx, source.View{Namespace: c.namespace, Info: info, At: s.settled}, copying.Total)
	if err != nil {
		return err
	}
	if info.Kind != "" {
		indexes, err := s.reader.Indexes(ctx, c.namespace)
		if err != nil {
			return err
		}
		if err := s.auditCopy(c, indexes); err != nil {
			return err
		}
		c.record.Gap = false
	}
	for _, span := range ranges {
		copying.Ranges = append(copying.Ranges, checkpoint.Range{After: span.After, Through: span.Through})
	}
	return nil
}

// publishPages emits a set, and after it the progress that covers it.
func (s *session) publishPages(ctx context.Context, c *collection, pages []source.Rows) error {
	copying := c.record.Copy
	// From the last, so that a finished range can go without moving those to come.
	for i, page := range slices.Backward(pages) {
		if s.settings.SnapshotRate > 0 {
			c.retryAt = time.Now().Add(s.copyRate.ReserveN(time.Now(), min(len(page.Documents), s.copyRate.Burst())).Delay())
		}
		if err := s.publishPage(ctx, c, i, page); err != nil {
			return err
		}
		if c.record.Parked != nil || c.record.Copy != copying {
			return errCopyEnded
		}
		if page.Last {
			copying.Ranges = slices.Delete(copying.Ranges, i, i+1)
		}
	}
	if len(copying.Ranges) == 0 { // stored so, the copy would seem not to have begun
		return nil
	}
	s.partial, s.changed[c] = false, true
	return s.flush(true)
}

// publishPage moves a range on by the rows that it emits: all, or those before one that parks the collection.
func (s *session) publishPage(ctx context.Context, c *collection, index int, page source.Rows) error {
	copying, rows := c.record.Copy, page.Documents
	twin := s.firstTwin(c, rows)
	position, done := s.rowPositions(), 0
	err := page.Each(func(i int, row *change.Event) error {
		if i >= twin {
			return nil
		}
		row.Position, row.Last, done = position(), page.Last && i == len(rows)-1 && len(copying.Ranges) == 1, i
		return s.emit(ctx, c, row)
	})
	if err == nil {
		if done = twin; twin < len(rows) {
			err = duplicateID(c, source.ID(rows[twin]))
		}
	}
	for done > 0 && done < len(rows) && source.SameID(rows[done-1], rows[done]) { // a range cannot begin between the two
		done--
	}
	if done > 0 {
		copying.Ranges[index].After, copying.Rows = source.IDDocument(source.ID(rows[done-1])), copying.Rows+int64(done)
	}
	if err == nil {
		return nil
	}
	return s.parkOn(c, err, checkpoint.Park{Row: source.IDDocument(source.ID(rows[done])), Range: index})
}

// firstTwin returns the index of the first row that shares its key with the next, or the number of rows.
func (s *session) firstTwin(c *collection, rows []bsoncore.Document) int {
	if s.reader.Server.Sharded && (c.traits.ByID || c.info.HiddenKey && !c.traits.Routed) {
		var this, next []byte
		for i, row := range rows {
			if next = format.AppendIdentity(next[:0], source.ID(row)); slices.Equal(this, next) {
				return i - 1
			}
			this, next = next, this
		}
	}
	return len(rows)
}
