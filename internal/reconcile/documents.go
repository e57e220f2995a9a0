package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

const pageBytes = 1 << 20

// Collection is a collection as the bridge would publish it now.
type Collection struct {
	Reader    source.Reader
	Connector string
	Namespace change.Namespace
	Info      source.Info
	Pipeline  source.Pipeline
	Format    format.Settings
	// DeadLetters says that the bridge goes on past a document that it cannot encode.
	DeadLetters bool

	Filter source.Query
	// SnapshotFilter, if set, matches the documents that the topic must have. The others are there once they have changed.
	SnapshotFilter source.Query
}

// visitor takes a document, its event and its record, which are valid during the call.
type visitor func(document bsoncore.Document, row *change.Event, record *format.Record, optional bool) error

func (c Collection) newEncoder(schema json.RawMessage) (*format.Encoder, error) {
	return format.New(c.Format, format.Collection{Connector: c.Connector, Namespace: c.Namespace, Options: c.Info.Options, ShardKey: c.Info.ShardKey,
		Schema: schema, DryRun: true})
}

// scan encodes every document, of which there are about count. Each page is as
// of a time after the call, so no snapshot has to outlast a long scan.
func (c Collection) scan(ctx context.Context, encoder *format.Encoder, count int64, visit visitor, unencodable func(id []byte)) (err error) {
	scan := &source.Scan{Reader: c.Reader, Info: c.Info, PageBytes: pageBytes, Query: c.Filter,
		Shape: source.Shape{Namespace: c.Namespace, ShardKey: c.Info.ShardKey, Pipeline: c.Pipeline, Op: change.Snapshot}}
	scan.Ranges, err = asOfNow(ctx, c.Reader, func(ctx context.Context, now bson.Timestamp) ([]source.Range, error) {
		return c.Reader.Cut(ctx, source.View{Namespace: c.Namespace, Info: c.Info, At: now}, count)
	})
	if err != nil {
		return err
	}
	var output format.Output
	next := func(ctx context.Context) ([]source.Rows, error) { return asOfNow(ctx, c.Reader, scan.Next) }
	return scan.Each(ctx, func() bool { return true }, next, func(pages []source.Rows) error {
		for _, page := range pages {
			copied, err := c.inFirstSnapshot(ctx, page.Documents)
			if err != nil {
				return err
			}
			err = page.Each(func(i int, row *change.Event) error {
				records, err := encoder.Encode(&output, row)
				if err != nil && c.DeadLetters {
					unencodable(format.AppendIdentity(nil, source.ID(page.Documents[i])))
					return nil
				}
				if err != nil {
					return fmt.Errorf("document %.200s in %s cannot be encoded: %w", format.AppendIdentity(nil, source.ID(page.Documents[i])), c.Namespace, err)
				}
				return visit(page.Documents[i], row, &records[0], copied != nil && !copied[i])
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// inFirstSnapshot returns which documents match SnapshotFilter, or nil if there is none.
func (c Collection) inFirstSnapshot(ctx context.Context, documents []bsoncore.Document) ([]bool, error) {
	if c.SnapshotFilter == "" {
		return nil, nil
	}
	return retry(ctx, func() ([]bool, error) { return c.Reader.Match(ctx, c.Namespace, c.SnapshotFilter, documents) })
}

func asOfNow[T any](ctx context.Context, reader source.Reader, read func(context.Context, bson.Timestamp) (T, error)) (T, error) {
	return retry(ctx, func() (none T, _ error) {
		now, err := reader.Now(ctx)
		if err != nil {
			return none, err
		}
		return read(ctx, now)
	})
}

// retry outlasts an election, and not an outage: someone is waiting.
func retry[T any](ctx context.Context, read func() (T, error)) (T, error) {
	pauses := backoff.NewExponentialBackOff(backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(30*time.Second))
	return backoff.RetryWithData(func() (T, error) {
		result, err := read()
		if source.Unreadable(err) || mongodb.Unauthorized(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithContext(pauses, ctx))
}
