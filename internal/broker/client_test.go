//go:build e2e

package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"tailrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A fixture is a client and a prefix for topic names, which is also a topic's name.
type fixture struct {
	*Client
	t       *testing.T
	ctx     context.Context
	name    string
	brokers []string
	admin   *kadm.Client
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	f := &fixture{t: t, ctx: ctx, name: rand.Text()[:10], brokers: harness.SharedBrokers(t)}
	f.admin = kadm.NewClient(harness.NewKafkaClient(t, f.brokers))
	f.Client = connect(t, Settings{Brokers: f.brokers})
	t.Cleanup(func() {
		topics, _ := f.admin.ListTopics(context.Background())
		_, _ = f.admin.DeleteTopics(context.Background(), slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, f.name) })...)
	})
	return f
}

func connect(t *testing.T, settings Settings) *Client {
	client, err := New(settings, "test")
	harness.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (f *fixture) ensure(specs ...TopicSpec) []Topic {
	f.t.Helper()
	topics, err := f.Ensure(f.ctx, specs...)
	harness.Must(f.t, err)
	return topics
}

func (f *fixture) producer(options ...kgo.Opt) *kgo.Client {
	return harness.NewKafkaClient(f.t, f.brokers, append(options, kgo.DefaultProduceTopic(f.name))...)
}

func (f *fixture) write(producer *kgo.Client, values ...string) {
	f.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kgo.StringRecord(value))
	}
	harness.Must(f.t, producer.ProduceSync(f.ctx, records...).FirstErr())
}

func (f *fixture) scan(from, to int64) (values []string, err error) {
	err = f.Scan(f.ctx, f.name, 0, from, to, func(r *Record) error { values = append(values, string(r.Value)); return nil })
	return values, err
}

func (f *fixture) end() int64 {
	f.t.Helper()
	spans, err := f.Spans(f.ctx, f.name)
	harness.Must(f.t, err)
	return spans[0].End
}

func TestEnsureCreatesWhatIsMissingAndNamesEachRefusal(t *testing.T) {
	f := newFixture(t)
	f.ensure(TopicSpec{Name: f.name + ".old", Partitions: 2, Config: map[string]string{"max.message.bytes": "5000"}})
	topics := f.ensure(
		TopicSpec{Name: f.name + ".old", Partitions: 7, Compacted: true},
		TopicSpec{Name: f.name + ".new", Partitions: 3, Compacted: true},
		TopicSpec{Name: f.name + ".new", Partitions: 3, Compacted: true},
		TopicSpec{Name: f.name + ".plain"},
		TopicSpec{Name: f.name + "_old"},
		TopicSpec{Name: f.name + ".replicated", Replicas: 5},
		TopicSpec{Name: f.name + " illegal"},
		TopicSpec{Name: f.name + ".misconfigured", Config: map[string]string{"retention.ms": "soon"}},
	)
	created := Topic{Name: f.name + ".new", Partitions: 3, MaxBytes: sizeLimits[0], CleanupPolicy: "compact", New: true}
	if diff := cmp.Diff([]Topic{
		{Name: f.name + ".old", Partitions: 2, MaxBytes: 5000, CleanupPolicy: "delete"}, created, created,
		{Name: f.name + ".plain", Partitions: 1, MaxBytes: sizeLimits[0], CleanupPolicy: "delete", New: true},
	}, topics[:4], cmpopts.IgnoreFields(Topic{}, "ID")); diff != "" {
		t.Error(diff)
	}
	for i, text := range []string{ErrCollides.Error(), "TOPIC_REPLICAS", "not a legal topic name", "retention.ms"} {
		if err := topics[4+i].Err; err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: %v does not say %q", topics[4+i].Name, err, text)
		}
	}
}

func TestEnsureTakesMoreTopicsThanOneRequestDoes(t *testing.T) {
	f := newFixture(t)
	specs := make([]TopicSpec, partitionsPerRequest/reckonedPartitions+10)
	for i := range specs {
		specs[i].Name = fmt.Sprint(f.name, ".", i)
	}
	began := time.Now()
	topics := f.ensure(specs...)
	t.Log(len(specs), "topics took", time.Since(began))
	counts, err := f.PartitionCounts(f.ctx)
	harness.Must(t, err)
	for i, topic := range topics {
		if topic.Name != specs[i].Name || topic.Err != nil || counts[topic.Name] != 1 {
			t.Fatalf("%+v has %d partitions", topic, counts[topic.Name])
		}
	}
}

func TestMissingTopicIsReportedAndNotCreated(t *testing.T) {
	f := newFixture(t)
	_, spansErr := f.Spans(f.ctx, f.name)
	_, _, fetchErr := f.Fetch(f.ctx, f.name, 0, 0, 1, 0)
	topics, err := f.Describe(f.ctx, f.name)
	harness.Must(t, err)
	for _, err := range []error{spansErr, fetchErr, topics[0].Err} {
		if !errors.Is(err, ErrNoTopic) {
			t.Errorf("got %v", err)
		}
	}
}

func TestDeadBootstrapAddressIsPassedOver(t *testing.T) {
	f := newFixture(t)
	dead := harness.NewKafkaProxy(t, f.brokers)
	dead.Cut()
	for range 5 { // the first choice is random
		_, err := connect(t, Settings{Brokers: slices.Concat(dead.Brokers, f.brokers)}).Describe(f.ctx, f.name)
		harness.Must(t, err)
	}
}

func TestFetchReadsEveryCodecAndKeepsNullApartFromEmpty(t *testing.T) {
	f := newFixture(t)
	f.ensure(TopicSpec{Name: f.name})
	var want, got []Record
	now := time.UnixMilli(time.Now().UnixMilli())
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		var batch []*kgo.Record
		for _, value := range [][]byte{nil, {}, []byte(strings.Repeat("compressible", 9000))} {
			batch = append(batch, &kgo.Record{Key: value, Value: value, Timestamp: now, Headers: []kgo.RecordHeader{{Key: fmt.Sprint(len(value)), Value: value}}})
			want = append(want, Record{int64(len(want)), now, value, value, []Header{{Key: fmt.Sprint(len(value)), Value: value}}})
		}
		harness.Must(t, f.producer(kgo.ProducerBatchCompression(codec)).ProduceSync(f.ctx, batch...).FirstErr())
	}
	for offset := int64(0); len(got) < len(want); {
		records, next, err := f.Fetch(f.ctx, f.name, 0, offset, 400<<10, time.Second)
		harness.Must(t, err)
		if len(records) > 8 {
			t.Fatalf("%d records are past the limit once decompressed", len(records))
		}
		got, offset = append(got, records...), next
	}
	if !reflect.DeepEqual(want, got) { // cmp takes seconds over so many bytes
		t.Fatal(cmp.Diff(want, got))
	}
}

func TestReadsSkipAbortedRecordsAndWaitForOpenOnes(t *testing.T) {
	f := newFixture(t)
	f.ensure(TopicSpec{Name: f.name})
	plain, a, b := f.producer(), f.producer(kgo.TransactionalID(f.name+"a")), f.producer(kgo.TransactionalID(f.name+"b"))
	var want []string
	for round := range 4 {
		commitA, commitB := round&1 == 0, round&2 == 0
		harness.Must(t, errors.Join(a.BeginTransaction(), b.BeginTransaction()))
		for i, producer := range []*kgo.Client{a, b, plain, a} {
			value := fmt.Sprint(round, ".", i)
			if f.write(producer, value); producer == plain || producer == a && commitA || producer == b && commitB {
				want = append(want, value)
			}
		}
		harness.Must(t, errors.Join(a.EndTransaction(f.ctx, kgo.TransactionEndTry(commitA)), b.EndTransaction(f.ctx, kgo.TransactionEndTry(commitB))))
	}
	harness.Must(t, a.BeginTransaction())
	f.write(a, "open")
	f.write(plain, "behind")
	end, scanned := f.end(), make(chan []string)
	go func() {
		values, err := f.scan(0, end)
		scanned <- append(values, fmt.Sprint(err))
	}()

	var singly []string // a fetch of one byte starts inside every transaction
	for offset := int64(0); len(singly) < len(want); {
		records, next, err := f.Fetch(f.ctx, f.name, 0, offset, 1, time.Second)
		harness.Must(t, err)
		for _, record := range records {
			singly = append(singly, string(record.Value))
		}
		offset = next
	}
	f.write(plain, "past the end")
	harness.Must(t, a.EndTransaction(f.ctx, kgo.TryAbort))
	if got := <-scanned; !slices.Equal(singly, want) || !slices.Equal(got, append(want, "behind", "<nil>")) {
		t.Fatalf("fetched %q and scanned %q, want %q", singly, got, want)
	}
}

func TestScanNamesATransactionThatStaysOpen(t *testing.T) {
	f := newFixture(t)
	f.ensure(TopicSpec{Name: f.name})
	stuck := f.producer(kgo.TransactionalID(f.name), kgo.TransactionTimeout(harness.Patience))
	harness.Must(t, stuck.BeginTransaction())
	f.write(stuck, "open")
	ctx, stop := context.WithCancelCause(f.ctx)
	defer stop(nil)
	err := f.Scan(WithObserver(ctx, stop), f.name, 0, 0, f.end(), func(*Record) error { return nil })
	if cause := context.Cause(ctx); err == nil || !strings.Contains(fmt.Sprint(cause), "an open transaction holds up partition 0") {
		t.Fatalf("the scan ended with %v, for the cause %v", err, cause)
	}
}

func TestOffsetsOutsideTheLogAreReported(t *testing.T) {
	f := newFixture(t)
	f.ensure(TopicSpec{Name: f.name})
	f.write(f.producer(), "0", "1", "2", "3")
	trimmed := kadm.Offsets{}
	trimmed.AddOffset(f.name, 0, 2, -1)
	deleted, err := f.admin.DeleteRecords(f.ctx, trimmed)
	harness.Must(t, errors.Join(err, deleted.Error()))
	for _, offset := range []int64{1, 5} {
		_, _, err := f.Fetch(f.ctx, f.name, 0, offset, 1000, 0)
		if outside, ok := errors.AsType[*OutOfRangeError](err); !ok || *outside != (OutOfRangeError{2, 4}) {
			t.Errorf("offset %d: %v", offset, err)
		}
	}
	if values, err := f.scan(0, 3); err != nil || !slices.Equal(values, []string{"2"}) {
		t.Fatalf("scanned %q: %v", values, err)
	}
}
