package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/internal/apply/canonical"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

const (
	fetchBytes = 2 << 20
	// A batch is held as fetched, as decoded and as sent.
	copies   = 4
	idleWait = 5 * time.Second
)

// A lane applies one partition: one goroutine fetches and decodes a batch while
// another writes the one before.
type lane struct {
	*session
	partition int

	// The writer's.
	progress
	transactions  *mongo.Session
	loads         int   // the most documents to read for one transaction
	excusedBefore int64 // an offset at which a copy was found to be under way
}

// A batch is records to apply, and what follows them.
type batch struct {
	records []*record
	next    int64
	stop    error // a fault or a summons at next
	read    time.Time
	weight  int64 // of the budget
}

func (s *session) newLane(partition int) (*lane, error) {
	transactions, err := s.target.Driver().StartSession()
	return &lane{session: s, partition: partition, transactions: transactions, loads: firstLoads}, err
}

func (l *lane) close(ctx context.Context) {
	ctx, cancel := detached(ctx)
	defer cancel()
	l.transactions.EndSession(ctx)
}

// detached returns a context for cleaning up after ctx, which may have ended.
func detached(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
}

func (l *lane) read(ctx context.Context, batches chan<- batch, from progress) error {
	reading := activity{l.partition, "reading"}
	ctx = l.monitor.watching(ctx, reading)
	sorter := sorter{lane: l, highest: map[change.Namespace]change.Position{}}
	for _, m := range from.Marks {
		sorter.highest[m.namespace()] = change.Position(m.Position)
	}
	for offset, size, idle := from.Offset, fetchBytes, false; ; {
		b := batch{weight: min(int64(copies*max(size, fetchBytes)), l.budget.Size())}
		records, err := l.fetch(ctx, &b, offset, idle)
		if _, lost := errors.AsType[*broker.OutOfRangeError](err); lost {
			return errNews
		} else if err != nil {
			return err
		}
		if l.monitor.passed(reading); b.next == offset {
			l.monitor.drained(l.partition, offset)
			idle = true
			continue
		}
		size = sorter.sort(&b, records)
		select {
		case batches <- b:
		case <-ctx.Done():
			l.budget.Give(b.weight)
			return ctx.Err()
		}
		if offset, idle = b.next, false; b.stop != nil {
			return nil
		}
	}
}

// fetch holds the batch's weight of the budget if it gets past offset. An idle
// lane waits without any, and gives up what it then gets if there is none.
func (l *lane) fetch(ctx context.Context, b *batch, offset int64, idle bool) (records []broker.Record, err error) {
	if idle {
		records, b.next, err = l.kafka.Fetch(ctx, l.topic, l.partition, offset, fetchBytes, idleWait)
		if b.read = time.Now(); err != nil || b.next == offset || l.budget.Try(b.weight) {
			return records, err
		}
	}
	waited := l.monitor.waiting(l.partition, "a batch, for which other partitions leave no room in TAILRACE_BUFFER,")
	err = l.budget.Take(ctx, b.weight)
	if waited(); err != nil {
		return nil, err
	}
	// A partition without a leader must not keep its share from the others.
	briefly, cancel := context.WithTimeout(ctx, idleWait)
	defer cancel()
	records, b.next, err = l.kafka.Fetch(briefly, l.topic, l.partition, offset, fetchBytes, 0)
	if b.read = time.Now(); err != nil || b.next == offset {
		l.budget.Give(b.weight)
	}
	if err != nil && briefly.Err() != nil && ctx.Err() == nil {
		return l.fetch(ctx, b, offset, true)
	}
	return records, err
}

// A sorter tells which fetched records are to be applied.
type sorter struct {
	*lane
	highest map[change.Namespace]change.Position
}

// sort fills a batch, and returns the bytes that were fetched.
func (s sorter) sort(b *batch, fetched []broker.Record) (size int) {
	var decoder decoder
	records := make([]record, len(fetched))
	for i := range fetched {
		r := &records[i]
		r.topic, r.partition, size = s.topic, s.partition, size+len(fetched[i].Value)
		wanted, err := s.take(&decoder, r, &fetched[i])
		if err != nil {
			b.next, b.stop = r.offset, err
			break
		}
		if wanted {
			b.records = append(b.records, r)
		}
	}
	return size
}

func (s sorter) take(decoder *decoder, r *record, from *broker.Record) (wanted bool, err error) {
	err = decoder.label(r, from)
	if slices.Contains(s.settings.Skip, r.place) {
		s.log.Warn("passing over a record, as TAILRACE_APPLY_SKIP says", "partition", r.partition, "offset", r.offset)
		return false, nil
	}
	c := s.open[r.namespace]
	if err != nil || r.position <= s.highest[r.namespace] || c != nil && r.position <= c.Floor {
		return false, err
	}
	if err := decoder.decode(r); err != nil {
		return false, err
	}
	switch {
	case c == nil || !r.op.OnDocument() || !c.Open && r.op != change.Delete:
		return false, summons{r}
	case r.op == change.Snapshot && c.Copy.Encoding == string(format.Plain): // its dates pass for strings
		return false, r.blame(badRecord, fmt.Errorf("the collection was copied in the plain encoding, so %w", canonical.ErrLostTypes), useTyped)
	}
	r.collection, s.highest[r.namespace] = c, r.position
	return c.Open, nil
}

func (l *lane) write(ctx context.Context, batches <-chan batch) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case b := <-batches:
			err := l.apply(ctx, b)
			if l.budget.Give(b.weight); err != nil {
				return err
			}
		}
	}
}

func (l *lane) apply(ctx context.Context, b batch) error {
	if len(b.records) > 0 {
		l.monitor.holding(l.partition, b.records[0].sent)
	} else if stop, ok := errors.AsType[*fault](b.stop); ok {
		l.monitor.holding(l.partition, stop.sent)
	}
	// The bridge writes an audit record before the records that depend on it.
	if err := l.syncAudit(l.monitor.watching(ctx, l.writing()), b.read); err != nil {
		return err
	}
	if err := l.outdated(); err != nil {
		return err
	}
	if b.next != l.Offset {
		if err := l.commitAll(ctx, b.records, b.next); err != nil {
			return err
		}
	}
	if len(b.records) > 0 {
		l.Acknowledged(time.Since(b.read))
	}
	return b.stop
}

func (l *lane) writing() activity { return activity{l.partition, "writing"} }
