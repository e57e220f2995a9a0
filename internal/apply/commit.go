package apply

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// commitAll applies records and moves the offset to next. What the target
// refuses is tried again with care, and then in halves, so that a fault names
// one record and all before it are applied.
func (l *lane) commitAll(ctx context.Context, records []*record, next int64) error {
	for window, careful := mostRecords, false; l.Offset != next; {
		p := newPlan(records[:min(window, len(records))], l.manner(careful))
		taken, through := records[:p.taken], next
		if p.taken < len(records) {
			through = records[p.taken].offset
		}
		err := l.commit(ctx, p, taken, through)
		unfit := errors.Is(err, errMisfit)
		switch {
		case err == nil:
			records, window, careful = records[p.taken:], min(2*window, mostRecords), false
		case errors.Is(err, errCrowded):
		case transient(err):
			l.monitor.failed(l.writing(), err)
			sleep(ctx, 20*time.Millisecond)
		case p.taken == 0 || !unfit && !isRejection(err):
			return err
		case !careful:
			careful = true
		case p.taken > 1:
			window = p.taken / 2
		case !unfit:
			return taken[0].blame(rejected, fmt.Errorf("the target rejects the %s: %w", taken[0].op, err), "mend that on the target, and it goes on by itself")
		case !l.findCopy(ctx, taken[0]):
			return taken[0].blame(misfit, err, "")
		}
	}
	return nil
}

// manner is always careful through mongos, where a write can change a shard key
// and two shards would each accept the same _id.
func (l *lane) manner(careful bool) manner {
	return manner{careful: careful || l.target.Server.Sharded, loads: l.loads, excusedBefore: l.excusedBefore}
}

var transaction = options.Transaction().SetWriteConcern(writeconcern.Majority()).SetReadConcern(readconcern.Local())

// commit writes a plan and the progress in one transaction. The progress goes
// first, so that a successor's claim meets every transaction that is open.
func (l *lane) commit(ctx context.Context, p *plan, records []*record, next int64) error {
	defer l.monitor.waiting(l.partition, "a transaction on the target, which needs a majority of its members,")()
	if err := l.transactions.StartTransaction(transaction); err != nil {
		return err
	}
	reached, within := l.after(records, next), mongo.NewSessionContext(ctx, l.transactions)
	reached.Log = l.logID
	err := l.store.savePartition(within, l.topic, l.partition, l.epoch, reached)
	for _, part := range p.parts {
		if err == nil {
			err = l.writePart(within, part)
		}
	}
	if err != nil {
		ctx, cancel := detached(ctx)
		defer cancel()
		_ = l.transactions.AbortTransaction(ctx) // a transaction that lives on is ended by the next one
		return err
	}
	if err := l.transactions.CommitTransaction(ctx); err != nil {
		return fmt.Errorf("commit on the target: %w", err)
	}
	l.progress = reached
	l.monitor.passed(l.writing())
	l.monitor.applied(l.partition, next, records)
	return nil
}

// after returns the progress that records make.
func (p progress) after(records []*record, next int64) progress {
	reached := progress{Offset: next, Marks: slices.Clone(p.Marks)}
	for i, r := range records {
		if i+1 < len(records) && records[i+1].collection == r.collection {
			continue
		}
		latest := mark{r.namespace.String(), string(r.position.Storable()), string(r.collection.Floor)}
		reached.Marks = append(slices.DeleteFunc(reached.Marks, func(m mark) bool { return m.Namespace == latest.Namespace }), latest)
	}
	return reached
}

var errFound = errors.New("found")

// findCopy stands in for the audit topic, where there is none to say that a copy
// is under way. It looks ahead for rows, or for what makes a delta void.
func (l *lane) findCopy(ctx context.Context, stuck *record) bool {
	const enough = 50_000 // further rows are sought so far, to spare the next deltas a search
	if l.audited() || stuck.offset < l.excusedBefore {
		return false
	}
	spans, err := l.kafka.Spans(ctx, l.topic)
	if err != nil || l.partition >= len(spans) {
		return false
	}
	var decoder decoder
	_ = l.kafka.Scan(ctx, l.topic, l.partition, stuck.offset+1, spans[l.partition].End, func(from *broker.Record) error {
		var r record
		switch {
		case l.excusedBefore > stuck.offset && from.Offset > stuck.offset+enough:
			return errFound
		case decoder.label(&r, from) != nil || r.namespace != stuck.namespace || r.position <= stuck.position:
		case r.op == change.Snapshot || !r.op.OnDocument():
			l.excusedBefore = r.offset
		case r.op != change.Update && bytes.Equal(r.key, stuck.key):
			l.excusedBefore = max(l.excusedBefore, stuck.offset+1)
		}
		return nil
	})
	return l.excusedBefore > stuck.offset
}
