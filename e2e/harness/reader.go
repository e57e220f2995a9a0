package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// Record is a record as a consumer sees it.
type Record struct{ *kgo.Record }

// Header returns a header's value, or "".
func (r Record) Header(name string) string {
	for _, header := range r.Headers {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

// Op returns the tailrace.op header.
func (r Record) Op() string { return r.Header("tailrace.op") }

// Position returns the tailrace.position header.
func (r Record) Position() string { return r.Header("tailrace.position") }

// Document parses a value in Extended JSON or BSON.
func (r Record) Document() (document bson.Raw, err error) {
	if bytes.HasSuffix(r.Value, []byte{0}) {
		return r.Value, bson.Raw(r.Value).Validate()
	}
	return document, bson.UnmarshalExtJSON(r.Value, false, &document)
}

// Field returns the value's field at a path, or the zero value.
func (r Record) Field(path ...string) bson.RawValue {
	document, _ := r.Document()
	return document.Lookup(path...)
}

func (r Record) String() string {
	return fmt.Sprintf("%s[%d]@%d %s %.100s", r.Topic, r.Partition, r.Offset, r.Op(), r.Key)
}

// Reader follows one topic from its start. The topic need not exist yet.
type Reader struct {
	Markers int // transaction markers passed

	s          *Scenario
	topic      string
	isolation  kgo.IsolationLevel
	consumer   *kgo.Client
	partitions int
	next       map[int32]int64
	records    []Record
}

// Reader reads a topic as a read_committed consumer does.
func (s *Scenario) Reader(topic string) *Reader {
	return &Reader{s: s, topic: topic, isolation: kgo.ReadCommitted(), next: map[int32]int64{}}
}

// UncommittedReader also returns the records of open and aborted transactions.
func (s *Scenario) UncommittedReader(topic string) *Reader {
	reader := s.Reader(topic)
	reader.isolation = kgo.ReadUncommitted()
	return reader
}

// Read returns all that the topic holds now, each partition's records in order.
func (r *Reader) Read() []Record {
	r.s.T.Helper()
	return r.Until("the end is reached", func([]Record) error { return nil })
}

// Await is Read once there are at least count records.
func (r *Reader) Await(count int) []Record {
	r.s.T.Helper()
	return r.Until(fmt.Sprint("there are ", count, " records"), func(records []Record) error {
		if len(records) < count {
			return fmt.Errorf("there are %d", len(records))
		}
		return nil
	})
}

// Until is Read once the records pass a check.
func (r *Reader) Until(what string, check func([]Record) error) []Record {
	r.s.T.Helper()
	Eventually(r.s.T, "in "+r.topic+" "+what, func() error {
		if err := r.catchUp(); err != nil {
			return err
		}
		return check(r.records)
	})
	return r.records
}

func (r *Reader) catchUp() error {
	ctx, cancel := context.WithTimeout(r.s.T.Context(), 15*time.Second)
	defer cancel()
	listEnds := r.s.Admin.ListCommittedOffsets
	if r.isolation == kgo.ReadUncommitted() {
		listEnds = r.s.Admin.ListEndOffsets
	}
	ends, err := offsets(listEnds(ctx, r.topic))
	if errors.Is(err, kerr.UnknownTopicOrPartition) && r.consumer == nil {
		return nil
	}
	if err != nil {
		return err
	}
	if err := r.follow(ctx, len(ends)); err != nil {
		return err
	}
	for partition, end := range ends {
		for r.next[partition] < end {
			fetches := r.consumer.PollFetches(ctx)
			fetches.EachRecord(r.keep)
			if err := fetches.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// follow makes the consumer read all the partitions that the topic has by now.
func (r *Reader) follow(ctx context.Context, partitions int) error {
	if partitions == r.partitions {
		return nil
	}
	starts, err := offsets(r.s.Admin.ListStartOffsets(ctx, r.topic))
	if err != nil {
		return err
	}
	for partition, start := range starts {
		r.next[partition] = max(r.next[partition], start)
	}
	if r.consumer == nil {
		// Markers are kept because one may hold a partition's last offset.
		r.consumer = NewKafkaClient(r.s.T, r.s.Brokers, kgo.ConsumeTopics(r.topic), kgo.FetchIsolationLevel(r.isolation), kgo.KeepControlRecords())
	}
	r.consumer.ForceMetadataRefresh()
	r.partitions = partitions
	return nil
}

func (r *Reader) keep(record *kgo.Record) {
	r.next[record.Partition] = record.Offset + 1
	if record.Attrs.IsControl() {
		r.Markers++
		return
	}
	r.records = append(r.records, Record{record})
}

// offsets flattens one topic's listing.
func offsets(listed kadm.ListedOffsets, err error) (map[int32]int64, error) {
	byPartition := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { byPartition[o.Partition] = o.Offset })
	return byPartition, errors.Join(err, listed.Error())
}
