package reconcile

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"tailrace/internal/broker"
	"tailrace/internal/change"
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
	Topic      string         // or the template of those that the documents name
	Partitions map[string]int // by topic, those that keys are spread over
	Budget     int64          // bytes of keys held; more keys take further passes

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
	versions := &versions{collection: v.Collection, bridge: v.Bridge, seed: maphash.MakeSeed()}
	if err := versions.load(ctx); err != nil {
		return nil, err
	}
	p := &pass{verifier: v, versions: versions, places: newPlaces(v.Partitions), report: newReport(v.Collection.Namespace, v.Topic),
		comparison: newComparison(max(v.Partitions[v.Topic], 1), v.Budget)}
	for more := true; more; more = p.comparison.nextSlice() {
		for _, step := range []func(context.Context) error{p.begin, p.readTopic, p.readCollection, p.dismissInFlight, p.conclude} {
			if err := step(ctx); err != nil {
				return nil, err
			}
		}
	}
	p.report.Equal = p.report.Differences() == 0 && p.report.Unencodable.Count == 0
	if p.report.Equal {
		p.report.Unsettled = ""
	}
	return p.report, nil
}

// pass compares the keys of one slice.
type pass struct {
	verifier *Verifier
	report   *Report
	versions *versions
	places   *places
	estimate int64 // of the number of documents

	comparison *comparison
	hopeless   bool // most named suspects are not in flight, so making room for more is futile
}

func (p *pass) begin(ctx context.Context) (err error) {
	var offsets int64
	for i := range p.places.topics {
		topic := &p.places.topics[i]
		spans, err := p.spans(ctx, *topic)
		if err != nil {
			return err
		}
		topic.ends = nil
		for _, span := range spans {
			topic.ends = append(topic.ends, span.End)
			offsets += span.End - span.Start
		}
	}
	// Asking the shards also brings a mongos's clock up to the records that end there.
	p.estimate, err = retry(ctx, func() (int64, error) { return p.verifier.Collection.Reader.Count(ctx, p.verifier.Collection.Namespace) })
	p.verifier.done.Store(0)
	p.verifier.total.Store(p.estimate + offsets)
	p.hopeless = false
	p.versions.awaited = false
	p.report.Documents = 0
	p.report.Unencodable = Keys{}
	return err
}

// spans takes a topic that documents name, and that does not exist, for an empty one.
func (p *pass) spans(ctx context.Context, topic placedTopic) ([]broker.Span, error) {
	if topic.name != p.verifier.Topic {
		found, err := p.verifier.Kafka.Lookup(ctx, topic.name)
		if err != nil || errors.Is(found[0].Err, broker.ErrNoTopic) {
			return nil, err
		}
	}
	return p.verifier.Kafka.Spans(ctx, topic.name)
}

func (p *pass) readTopic(ctx context.Context) error {
	return p.eachEarlierRecord(ctx, func(partition int, record *broker.Record) error {
		p.verifier.done.Add(1)
		if deletes(record) {
			p.comparison.forget(partition, record.Key)
			return nil
		}
		version, err := p.versions.of(ctx, record.Value)
		p.comparison.record(partition, record.Key, p.versions.digester(version).read(record))
		return err
	})
}

func (p *pass) readCollection(ctx context.Context) error {
	// Compaction and markers leave offsets without records, which are now known.
	p.verifier.total.Store(p.verifier.done.Load() + p.estimate)
	return p.verifier.Collection.scan(ctx, p.versions.latest, p.estimate, func(document bsoncore.Document, row *change.Event, record *format.Record, optional bool) error {
		p.verifier.done.Add(1)
		p.report.Documents++
		place := p.places.ofKey(cmp.Or(record.Topic, p.verifier.Topic), record.Key)
		held, found := p.comparison.held(place, record.Key)
		if optional && !found {
			return nil
		}
		whole, reference := p.versions.digests(versionIn(held), row, record)
		p.comparison.document(place, record.Key, func() []byte { return source.IDDocument(source.ID(document)) }, whole, reference)
		if p.hopeless || !p.comparison.crowded() {
			return nil
		}
		// Documents in flight must not take all the room for names.
		err := p.eachLaterKey(ctx, p.comparison.forgetSuspect)
		p.comparison.prune()
		p.hopeless = p.comparison.namedBytes > p.comparison.nameBytes/2
		return err
	}, p.report.noteUnencodable)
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
	switch {
	case p.verifier.Collection.Format.Route != "": // a key that is extra in one topic may be live in another
		p.report.strayed = true
	case p.report.marks == nil: // later ones would have a repair tombstone a key that was inserted again before them
		p.report.marks = p.places.topics[0].ends
	}
	err := p.eachEarlierRecord(ctx, func(partition int, record *broker.Record) error {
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
	for index, topic := range p.places.topics {
		spans, err := p.spans(ctx, topic)
		if err != nil {
			return err
		}
		from, to := make([]int64, len(spans)), make([]int64, len(spans))
		copy(from, topic.ends)
		for partition, span := range spans {
			to[partition] = span.End
		}
		err = p.eachRecord(ctx, index, from, to, func(partition int, record *broker.Record) error {
			visit(partition, record.Key)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachEarlierRecord visits the records that were there when the pass began.
func (p *pass) eachEarlierRecord(ctx context.Context, visit func(partition int, record *broker.Record) error) error {
	for index, topic := range p.places.topics {
		if err := p.eachRecord(ctx, index, make([]int64, len(topic.ends)), topic.ends, visit); err != nil {
			return err
		}
	}
	return nil
}

// eachRecord visits, one at a time, the records of a topic that have a key, unless that is another collection's.
func (p *pass) eachRecord(ctx context.Context, index int, from, to []int64, visit func(partition int, record *broker.Record) error) error {
	var visiting sync.Mutex
	scans, ctx := errgroup.WithContext(ctx)
	scans.SetLimit(2) // one waits for the broker while the other decodes; each may hold the largest record twice
	for partition := range to {
		scans.Go(func() error {
			return p.verifier.Kafka.Scan(ctx, p.places.topics[index].name, partition, from[partition], to[partition], func(record *broker.Record) error {
				visiting.Lock()
				defer visiting.Unlock()
				if record.Key == nil || !p.versions.latest.OwnsKey(record.Key) {
					return nil
				}
				return visit(p.places.ofPartition(index, partition), record)
			})
		})
	}
	return scans.Wait()
}
