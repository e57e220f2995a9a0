package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

const (
	scanRanges = 4
	pageBytes  = 1 << 20
	firstRows  = 8 // until their size is known
	mostRows   = 8192
)

// Collection is a collection as the bridge would publish it now.
type Collection struct {
	Reader    source.Reader
	Namespace change.Namespace
	Info      source.Info
	Pipeline  source.Pipeline
	Format    format.Settings
}

// visitor takes a document and its record, which are valid during the call.
type visitor func(document bsoncore.Document, record *format.Record) error

// scan encodes every document, from several goroutines. Each page is as of a
// time after the call, so no snapshot has to outlast a long scan.
func (c Collection) scan(ctx context.Context, visit visitor) error {
	// Asking the shards also brings a mongos's clock up to theirs.
	cuts, err := persist(ctx, func() ([]bsoncore.Document, error) {
		_, cuts, err := c.Reader.Survey(ctx, c.Namespace, scanRanges)
		return cuts, err
	})
	if err != nil {
		return err
	}
	ranges, ctx := errgroup.WithContext(ctx)
	var after bsoncore.Document
	for _, cut := range append(cuts, nil) {
		page := source.Page{Namespace: c.Namespace, Info: c.Info, After: after, Through: cut, Limit: firstRows}
		ranges.Go(func() error { return c.scanRange(ctx, page, visit) })
		after = cut
	}
	return ranges.Wait()
}

func (c Collection) scanRange(ctx context.Context, page source.Page, visit visitor) error {
	encoder, err := format.New(ctx, c.Format, format.Collection{Namespace: c.Namespace, Options: c.Info.Options, ShardKey: c.Info.ShardKey, DryRun: true})
	if err != nil {
		return err
	}
	var output format.Output
	shape := source.Shape{Namespace: c.Namespace, ShardKey: c.Info.ShardKey, Pipeline: c.Pipeline, Op: change.Snapshot}
	for {
		rows, err := persist(ctx, func() (rows source.Rows, err error) {
			if page.At, err = c.Reader.Now(ctx); err != nil {
				return rows, err
			}
			return c.Reader.Read(ctx, page)
		})
		if err != nil {
			return err
		}
		err = c.Reader.EachEvent(ctx, shape, rows.Documents, func(i int, row *change.Event) error {
			records, err := encoder.Encode(&output, row)
			if err != nil {
				return fmt.Errorf("document %.200s in %s cannot be encoded: %w", format.AppendIdentity(nil, source.ID(rows.Documents[i])), c.Namespace, err)
			}
			return visit(rows.Documents[i], &records[0])
		})
		if err != nil || rows.Last {
			return err
		}
		page.After, page.Limit = source.IDDocument(source.ID(rows.Documents[len(rows.Documents)-1])), rowsLike(rows.Documents)
	}
}

// rowsLike returns how many documents like these make a page.
func rowsLike(documents []bsoncore.Document) int {
	size := 0
	for _, document := range documents {
		size += len(document)
	}
	return min(max(pageBytes*len(documents)/size, 1), mostRows)
}

// persist outlasts an election, and not an outage: someone is waiting.
func persist[T any](ctx context.Context, read func() (T, error)) (T, error) {
	pauses := backoff.NewExponentialBackOff(backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(30*time.Second))
	return backoff.RetryWithData(func() (T, error) {
		result, err := read()
		if source.Rejected(err) || source.Unauthorized(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithContext(pauses, ctx))
}
