//go:build e2e

package sink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"tailrace/e2e/harness"
	"tailrace/internal/broker"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A fixture is a transactional id, a data topic of two partitions and a topic for checkpoints.
type fixture struct {
	*harness.Scenario
	ctx         context.Context
	data, marks *Topic
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixtureOn(t, harness.SharedBrokers(t))
}

func newFixtureOn(t testing.TB, brokers []string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	client := harness.NewKafkaClient(t, brokers)
	f := &fixture{ctx: ctx, Scenario: &harness.Scenario{
		T: t, Name: strings.ToLower(rand.Text()[:10]), Brokers: brokers, Kafka: client, Admin: kadm.NewClient(client),
	}}
	f.data, f.marks = f.topic("data", 2), f.topic("marks", 1)
	return f
}

func (f *fixture) topic(name string, partitions int32, settings ...string) *Topic {
	topic := &Topic{Name: f.Name + "." + name, MaxBytes: broker.DefaultMaxBytes}
	f.CreateTopic(topic.Name, partitions, settings...)
	f.T.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = f.Admin.DeleteTopics(ctx, topic.Name)
	})
	return topic
}

func (f *fixture) openWith(brokers []string, codec Codec) *Producer {
	f.T.Helper()
	client, err := broker.New(broker.Settings{Brokers: brokers}, "test")
	f.must(err)
	f.T.Cleanup(client.Close)
	producer, err := Open(f.ctx, client, f.Name, codec)
	f.must(err)
	return producer
}

func (f *fixture) open() *Producer { f.T.Helper(); return f.openWith(f.Brokers, LZ4) }

func (f *fixture) openBehindProxy() (*Producer, *harness.KafkaProxy) {
	f.T.Helper()
	proxy := harness.NewKafkaProxy(f.T, f.Brokers)
	return f.openWith(proxy.Brokers, LZ4), proxy
}

// recordsOf puts each value in partition 0.
func recordsOf(topic *Topic, values ...string) *RecordSet {
	set := NewRecordSet()
	for _, value := range values {
		set.Add(topic, 0, []byte("key"), []byte(value), nil)
	}
	return set
}

func (f *fixture) send(p *Producer, values ...string) error {
	return p.Send(f.ctx, recordsOf(f.data, values...))
}

// begin leaves a transaction open with one checkpoint in it.
func (f *fixture) begin(p *Producer, mark string) *Transaction {
	f.T.Helper()
	transaction := p.Begin()
	f.must(transaction.Send(f.ctx, recordsOf(f.marks, mark)))
	return transaction
}

func (f *fixture) commit(p *Producer, mark string) error {
	transaction := p.Begin()
	if err := transaction.Send(f.ctx, recordsOf(f.marks, mark)); err != nil {
		return err
	}
	return transaction.Commit(f.ctx)
}

func (f *fixture) must(err error) { f.T.Helper(); harness.Must(f.T, err) }

func (f *fixture) fails(err, want error) {
	f.T.Helper()
	if !errors.Is(err, want) {
		f.T.Fatalf("got %v, want %v", err, want)
	}
}

// holds requires that a committed reader finds exactly these values.
func (f *fixture) holds(topic *Topic, want ...string) {
	f.T.Helper()
	var got []string
	for _, record := range f.Reader(topic.Name).Await(len(want)) {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		f.T.Fatalf("%s holds %.40q, want %.40q", topic.Name, got, want)
	}
}

func (f *fixture) awaitTransactionState(state string) {
	f.T.Helper()
	harness.NeedsKafka(f.T, 3, 0, "DescribeTransactions")
	harness.Eventually(f.T, "the transaction is "+state, func() error {
		described, err := f.Admin.DescribeTransactions(f.ctx, f.Name)
		if got := described[f.Name]; err == nil && got.State != state {
			return fmt.Errorf("it is %q (%w)", got.State, got.Err)
		}
		return err
	})
}

func inBackground(act func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- act() }()
	return done
}
