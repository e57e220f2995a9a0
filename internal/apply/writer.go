package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"tailrace/internal/broker"
	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

// A writer applies a partition's records, in transactions that also store its progress.
type writer struct {
	view         *topicView
	partition    int
	kafka        *broker.Client
	target       target
	claim        claim
	transactions *mongo.Session
	monitor      *monitor
	writing      *supervise.Activity

	progress       progress
	loads          int   // the most documents to read for one transaction
	snapshotBefore int64 // an offset at which a snapshot was found to be under way
}

// apply writes records and moves the offset to next. What the target refuses is
// tried again by overwriting, and then in halves, so that the error names one
// record and all before it are applied.
func (w *writer) apply(ctx context.Context, records []*record, next int64) error {
	window, overwrite := maxRecords, false
	for w.progress.Offset != next {
		p := newPlan(records[:min(window, len(records))], w.writeOptions(overwrite))
		taken, through := records[:p.taken], next
		if p.taken < len(records) {
			through = records[p.taken].offset
		}
		err := w.commit(ctx, p, taken, through)
		mismatched := errors.Is(err, errMismatch)
		switch {
		case err == nil:
			records = records[p.taken:]
			window = min(2*window, maxRecords)
			overwrite = false
		case errors.Is(err, errTooLarge):
		case p.taken == 0 || !mismatched && !mongodb.Rejected(err):
			return err
		case !overwrite:
			overwrite = true
		case p.taken > 1:
			window = p.taken / 2
		case mongodb.Code(err) == mongodb.CodeTooLargeForCache: // one document fits once the cache is less busy
			return err
		case !mismatched:
			return taken[0].parkError(rejected, fmt.Errorf("the target rejects the %s: %w", taken[0].op, err), "fix that on the target, and it goes on by itself")
		case w.view.audited || taken[0].offset < w.snapshotBefore:
			return taken[0].parkError(mismatch, err, "")
		default:
			w.snapshotBefore = findSnapshot(ctx, w.kafka, taken[0])
			if w.snapshotBefore <= taken[0].offset {
				return taken[0].parkError(mismatch, err, "")
			}
		}
	}
	return nil
}

// writeOptions always overwrite through mongos, where a write can change a
// shard key and two shards would each accept the same _id.
func (w *writer) writeOptions(overwrite bool) writeOptions {
	return writeOptions{overwrite: overwrite || w.target.sharded(), loads: w.loads, snapshotBefore: w.snapshotBefore}
}

// commit repeats a transaction for as long as it is certain to have failed and may yet succeed.
func (w *writer) commit(ctx context.Context, p *transactionPlan, records []*record, next int64) error {
	reached := w.progress.after(records, next)
	reached.TopicID = w.view.topic.id
	err := w.writing.Retry(ctx, func(ctx context.Context) error {
		err := w.transact(ctx, p, reached)
		if transient(err) {
			return err
		}
		return backoff.Permanent(err)
	})
	if err != nil {
		return err
	}
	w.progress = reached
	w.monitor.applied(w.partition, next, records)
	return nil
}

var transaction = options.Transaction().SetWriteConcern(writeconcern.Majority()).SetReadConcern(readconcern.Local())

func (w *writer) transact(ctx context.Context, p *transactionPlan, reached progress) error {
	defer w.monitor.health.Waiting("a transaction on the target, which needs a majority of its members,")()
	if err := w.transactions.StartTransaction(transaction); err != nil {
		return err
	}
	if err := w.write(mongo.NewSessionContext(ctx, w.transactions), p, reached); err != nil {
		ctx, cancel := detached(ctx)
		defer cancel()
		_ = w.transactions.AbortTransaction(ctx) // a transaction that lives on is ended by the next one
		return err
	}
	if err := w.transactions.CommitTransaction(ctx); err != nil {
		return fmt.Errorf("commit on the target: %w", err)
	}
	return nil
}

// write stores the progress first, so that a successor's claim conflicts with every transaction that is open.
func (w *writer) write(ctx context.Context, p *transactionPlan, reached progress) error {
	if err := w.claim.savePartition(ctx, w.partition, reached); err != nil {
		return err
	}
	for _, part := range p.parts {
		var err error
		w.loads, err = w.target.load(ctx, part, w.loads)
		if err != nil {
			return err
		}
		if err := w.target.write(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// detached returns a context for cleaning up after ctx, which may have ended.
func detached(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
}
