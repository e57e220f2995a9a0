package connector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

const (
	copyRanges = 4
	pageBytes  = 2 << 20
	firstRows  = 8 // until their size is known
	mostRows   = 16384
)

// copyRound publishes a page of each unfinished range. A failure of MongoDB
// puts the round off, so that the stream does not wait for it.
func (s *session) copyRound(ctx context.Context, c *collection) error {
	pages, err := s.readPages(ctx, c)
	if err != nil {
		return s.putOff(ctx, c, err)
	}
	s.monitor.copying.passed()
	copying := c.record.Copy
	// From the last, so that a finished range can go without moving those to come.
	for i, page := range slices.Backward(pages) {
		if err := s.publishPage(ctx, c, i, page); err != nil || c.record.Parked != nil || c.record.Copy != copying {
			return s.putOff(ctx, c, err)
		}
		if page.Last {
			copying.Ranges = slices.Delete(copying.Ranges, i, i+1)
		}
	}
	if len(copying.Ranges) == 0 {
		if c.record.Copy = nil; copying.Rows > 0 {
			s.log.Info("copied", "ns", c.namespace.String(), "documents", copying.Rows)
		}
	}
	return nil
}

func (s *session) putOff(ctx context.Context, c *collection, err error) error {
	var terminal *parking
	switch {
	case err == nil || errors.As(err, &terminal) || s.out.ctx.Err() != nil:
		return s.parkOn(c, err, checkpoint.Park{})
	case errors.Is(err, source.ErrNoSnapshot): // the stream must get further first
		c.notBefore(bson.Timestamp{T: s.settled.T, I: s.settled.I + 1})
	case source.Rejected(err):
		return s.parkOn(c, parkFor(checkpoint.Unreadable, err), checkpoint.Park{})
	case ctx.Err() == nil:
		s.monitor.copying.failed(err)
		c.retryAt = time.Now().Add(time.Second / 2)
	}
	return nil
}

// beginCopy cuts the collection into ranges.
func (s *session) beginCopy(ctx context.Context, c *collection) (err error) {
	copying := c.record.Copy
	if copying.Only != nil {
		copying.Ranges, copying.Total = []checkpoint.Range{{}}, int64(len(copying.Only))
		return nil
	}
	if c.info, err = s.reader.Describe(ctx, c.namespace); err != nil {
		return err
	}
	count, cuts, err := s.reader.Survey(ctx, c.namespace, copyRanges)
	if err != nil {
		return err
	}
	if c.info.Kind != "" {
		indexes, err := s.reader.Indexes(ctx, c.namespace)
		if err != nil {
			return err
		}
		if err := s.auditCopy(c, indexes); err != nil {
			return err
		}
	}
	var after []byte
	for _, cut := range append(cuts, nil) {
		copying.Ranges, after = append(copying.Ranges, checkpoint.Range{After: after, Through: cut}), cut
	}
	copying.Total = count
	return nil
}

func (s *session) readPages(ctx context.Context, c *collection) ([]source.Rows, error) {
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
	page := source.Page{Namespace: c.namespace, Info: c.info, At: s.settled, Limit: c.pageRows}
	for _, id := range copying.Only {
		page.Only = append(page.Only, source.ID(id))
	}
	pages := make([]source.Rows, len(copying.Ranges))
	if page.Limit <= 1 { // the documents are large, or of a size not yet known
		pages = pages[:1]
	}
	if page.Limit == 0 {
		page.Limit = firstRows
	}
	if s.settings.SnapshotRate > 0 {
		pages, page.Limit = pages[:1], min(page.Limit, s.copyRate.Burst())
	}
	reads, ctx := errgroup.WithContext(ctx)
	for i := range pages {
		page := page
		page.After, page.Through = copying.Ranges[i].After, copying.Ranges[i].Through
		reads.Go(func() (err error) {
			pages[i], err = s.reader.Read(ctx, page)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	s.pace(c, pages)
	return pages, nil
}

// pace sizes the next pages from these, and keeps to SNAPSHOT_RATE.
func (s *session) pace(c *collection, pages []source.Rows) {
	rows, size := 0, 0
	for _, page := range pages {
		rows += len(page.Documents)
		for _, document := range page.Documents {
			size += len(document)
		}
	}
	if rows > 0 {
		c.pageRows = min(max(pageBytes*rows/size, 1), mostRows)
	}
	if s.settings.SnapshotRate > 0 {
		c.retryAt = time.Now().Add(s.copyRate.ReserveN(time.Now(), min(rows, s.copyRate.Burst())).Delay())
	}
}

// publishPage moves a range on by the rows that it emits: all, or those before one that parks the collection.
func (s *session) publishPage(ctx context.Context, c *collection, index int, page source.Rows) error {
	copying, rows := c.record.Copy, page.Documents
	twin := s.firstTwin(c, rows)
	shape := source.Shape{Namespace: c.namespace, ShardKey: c.info.ShardKey, Pipeline: c.profile.Pipeline, Op: change.Snapshot}
	position, done := s.rowPositions(), 0
	var failure error
	err := s.reader.EachEvent(ctx, shape, rows[:twin], func(i int, row *change.Event) error {
		row.Position, row.Last, done = position(), page.Last && i == len(rows)-1 && len(copying.Ranges) == 1, i
		failure = s.emit(ctx, c, row)
		return failure
	})
	switch {
	case err == nil && twin < len(rows):
		done, failure = twin, duplicateID(c, source.ID(rows[twin]))
	case err == nil:
		done = len(rows)
	case failure == nil && source.Rejected(err):
		return parkFor(checkpoint.Unreadable, source.PipelineError(err))
	case failure == nil:
		return err
	}
	if done > 0 {
		copying.Ranges[index].After, copying.Rows = source.IDDocument(source.ID(rows[done-1])), copying.Rows+int64(done)
	}
	if failure == nil {
		return nil
	}
	return s.parkOn(c, failure, checkpoint.Park{Row: source.IDDocument(source.ID(rows[done])), Range: index})
}

// firstTwin returns the index of the first row that shares its key with the next, or the number of rows.
func (s *session) firstTwin(c *collection, rows []bsoncore.Document) int {
	if s.reader.Server.Sharded && c.profile.Format.Key != format.KeyDocumentKey {
		var this, next []byte
		for i, row := range rows {
			if next = format.AppendIdentity(next[:0], source.ID(row)); bytes.Equal(this, next) {
				return i - 1
			}
			this, next = next, this
		}
	}
	return len(rows)
}
