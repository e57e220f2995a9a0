package reconcile

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"tailrace/internal/broker"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

// Verifier compares a topic in the document format with its collection while
// both change. It writes nothing, and parses no key: it encodes each document
// as the bridge would, and compares that with the latest record of its key.
//
// A key that differs is only a suspect, since the document may have changed
// after the topic was read. Once the bridge has published all changes up to the
// end of the scan, such a key has a newer record, and the others are faults.
type Verifier struct {
	Collection Collection
	Bridge     Bridge
	Kafka      *broker.Client
	Topic      string
	Partitions int   // those that keys are spread over
	Budget     int64 // bytes of keys held; more keys take further passes

	done, total atomic.Int64
}

// Progress returns how many records and documents the present pass has read,
// and about how many it has to. It is safe to call during Verify.
func (v *Verifier) Progress() (done, total int64) {
	done, total = v.done.Load(), v.total.Load()
	return min(done, total), total
}

// Verify makes as many passes as the keys need.
func (v *Verifier) Verify(ctx context.Context) (*Report, error) {
	defer v.total.Store(0)
	p := &pass{verifier: v, report: newReport(v.Collection.Namespace, v.Topic),
		comparison: newComparison(v.Partitions, v.Budget), digests: newDigester(v.Collection.Format.Encoding)}
	for more := true; more; more = p.comparison.nextSlice() {
		for _, step := range []func(context.Context) error{p.begin, p.readTopic, p.readCollection, p.dismissInFlight, p.conclude} {
			if err := step(ctx); err != nil {
				return nil, err
			}
		}
	}
	p.report.Equal = p.report.Differences() == 0
	if p.report.Equal {
		p.report.Unsettled = ""
	}
	return p.report, nil
}

// pass compares the keys of one slice.
type pass struct {
	verifier *Verifier
	report   *Report
	digests  digester
	ends     []int64 // of the partitions, as the pass began
	estimate int64   // of the number of documents

	comparison *comparison
	hopeless   bool // most named suspects are not in flight, so making room for more is futile
}

func (p *pass) begin(ctx context.Context) error {
	spans, err := p.verifier.Kafka.Spans(ctx, p.verifier.Topic)
	if err != nil {
		return err
	}
	// Asking the shards also brings a mongos's clock up to the records that end there.
	p.estimate, err = retry(ctx, func() (int64, error) { return p.verifier.Collection.Reader.Count(ctx, p.verifier.Collection.Namespace) })
	p.verifier.done.Store(0)
	p.verifier.total.Store(p.estimate)
	p.ends = nil
	p.hopeless = false
	p.report.Documents = 0
	for _, span := range spans {
		p.ends = append(p.ends, span.End)
		p.verifier.total.Add(span.End - span.Start)
	}
	return err
}

func (p *pass) readTopic(ctx context.Context) error {
	return p.eachRecord(ctx, nil, p.ends, func(partition int, record *broker.Record) error {
		p.verifier.done.Add(1)
		if record.Value == nil {
			p.comparison.forget(partition, record.Key)
		} else {
			p.comparison.record(partition, record.Key, p.digests.read(record))
		}
		return nil
	})
}

func (p *pass) readCollection(ctx context.Context) error {
	// Compaction and markers leave offsets without records, which are now known.
	p.verifier.total.Store(p.verifier.done.Load() + p.estimate)
	return p.verifier.Collection.scan(ctx, p.estimate, func(document bsoncore.Document, record *format.Record) error {
		whole, reference := p.digests.encoded(record), p.digests.reference(len(record.Value))
		p.verifier.done.Add(1)
		p.report.Documents++
		p.comparison.document(record.Key, func() []byte { return source.IDDocument(source.ID(document)) }, whole, reference)
		if p.hopeless || !p.comparison.crowded() {
			return nil
		}
		// Documents in flight must not take all the room for names.
		err := p.eachLaterKey(ctx, p.comparison.forgetSuspect)
		p.comparison.prune()
		p.hopeless = p.comparison.namedBytes > p.comparison.nameBytes/2
		return err
	})
}

// dismissInFlight waits twice. An update makes no record if its document is
// gone when it is looked up, and that delete can be later than the scan.
func (p *pass) dismissInFlight(ctx context.Context) error {
	for range 2 {
		if p.comparison.equal() {
			break
		}
		now, err := retry(ctx, func() (bson.Timestamp, error) { return p.verifier.Collection.Reader.Now(ctx) })
		if err == nil && p.report.Unsettled == "" {
			p.report.Unsettled, err = p.verifier.Bridge.AwaitPublished(ctx, now)
		}
		if err == nil {
			err = p.eachLaterKey(ctx, p.comparison.forget)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// conclude reads the topic again where there are extra keys, of which the fold has only hashes.
func (p *pass) conclude(ctx context.Context) error {
	unnamed := p.comparison.conclude(p.report)
	if unnamed == 0 {
		return nil
	}
	// Later marks would have a repair tombstone a key that was inserted again before them.
	if p.report.marks == nil {
		p.report.marks = p.ends
	}
	err := p.eachRecord(ctx, nil, p.ends, func(partition int, record *broker.Record) error {
		if unnamed == 0 || !p.report.wantsExtra() {
			return errEnough
		}
		if p.comparison.nameExtra(partition, record.Key, p.report) {
			unnamed--
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// eachLaterKey visits the keys of the records that have arrived since the pass began.
func (p *pass) eachLaterKey(ctx context.Context, visit func(partition int, key []byte)) error {
	spans, err := p.verifier.Kafka.Spans(ctx, p.verifier.Topic)
	if err != nil {
		return err
	}
	ends := slices.Clone(p.ends)
	for partition := range min(len(ends), len(spans)) {
		ends[partition] = spans[partition].End
	}
	return p.eachRecord(ctx, p.ends, ends, func(partition int, record *broker.Record) error {
		visit(partition, record.Key)
		return nil
	})
}

// eachRecord visits the records that have a key, one at a time, from the
// partitions' starts if from is nil.
func (p *pass) eachRecord(ctx context.Context, from, to []int64, visit func(partition int, record *broker.Record) error) error {
	if from == nil {
		from = make([]int64, len(to))
	}
	var visiting sync.Mutex
	scans, ctx := errgroup.WithContext(ctx)
	scans.SetLimit(2) // one waits for the broker while the other decodes; each may hold the largest record twice
	for partition := range to {
		scans.Go(func() error {
			return p.verifier.Kafka.Scan(ctx, p.verifier.Topic, partition, from[partition], to[partition], func(record *broker.Record) error {
				if record.Key == nil {
					return nil
				}
				visiting.Lock()
				defer visiting.Unlock()
				return visit(partition, record)
			})
		})
	}
	return scans.Wait()
}
