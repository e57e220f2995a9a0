//go:build e2e

package sink

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestTransactionSurvivesTheDeathOfItsCoordinatorAndLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.StartKafka(t, stack.KafkaOptions{Nodes: 3})
	f := newFixtureOn(t, cluster.Brokers())
	wide, p := f.topic("wide", 3), f.open() // each broker leads one partition
	send := func(value string) {
		set := NewRecordSet()
		for partition := range 3 {
			set.Add(wide, partition, nil, []byte(value), nil)
		}
		f.must(p.Send(f.ctx, set))
	}
	send("before")
	transaction := f.begin(p, "across")
	coordinator := f.Admin.FindTxnCoordinators(f.ctx, f.Name)[f.Name]
	f.must(coordinator.Err)
	cluster.Nodes[coordinator.NodeID-1].Kill()

	committed := inBackground(func() error { return transaction.Commit(f.ctx) })
	send("during")
	marks := []string{"across", "after"}
	if err := <-committed; err != nil { // the election can outlast the transaction
		f.fails(err, ErrAborted)
		f.must(p.Renew(f.ctx))
		marks = marks[1:]
	}
	send("after")
	f.must(f.commit(p, "after"))
	f.holds(f.marks, marks...)
	got := map[int32][]string{}
	for _, record := range f.Reader(wide.Name).Await(9) {
		got[record.Partition] = append(got[record.Partition], string(record.Value))
	}
	for partition, values := range got {
		if !slices.Equal(values, []string{"before", "during", "after"}) {
			t.Errorf("partition %d holds %q", partition, values)
		}
	}
}

// TestProducerOutlastsExpiredIDsAndExhaustedEpochs shares one broker whose transactional ids expire quickly.
func TestProducerOutlastsExpiredIDsAndExhaustedEpochs(t *testing.T) {
	t.Parallel()
	cluster := harness.StartKafka(t, stack.KafkaOptions{Properties: map[string]string{
		"transaction.state.log.num.partitions":                       "1",
		"transactional.id.expiration.ms":                             "8000",
		"transaction.remove.expired.transaction.cleanup.interval.ms": "500",
	}})
	ageIDs(t, cluster, map[string]int16{"fenced": lateEpoch - 2, "unfenced": lateEpoch - 2, "transactions": finalEpoch - 3})
	run := func(id string, test func(*fixture)) {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			f := newFixtureOn(t, cluster.Brokers())
			f.Name = id
			test(f)
		})
	}
	run("fenced", func(f *fixture) { lastEpochStillFences(f, true) })
	run("unfenced", func(f *fixture) { lastEpochStillFences(f, false) })
	run("transactions", transactionsPassTheFinalEpoch)
	run("expired", expiredIDEndsItsOwner)
}

// ageIDs writes the coordinator's own records and restarts it, which is quicker than 32,000 takeovers.
func ageIDs(t *testing.T, cluster *stack.Kafka, epochs map[string]int16) {
	newFixtureOn(t, cluster.Brokers()).open() // creates the log
	client := harness.NewKafkaClient(t, cluster.Brokers(), kgo.ClientID("__admin_client"), kgo.DisableIdempotentWrite())
	producerID, unexpired := int64(1<<40), time.Now().Add(time.Hour).UnixMilli()
	for id, epoch := range epochs {
		producerID++
		key := kmsg.TxnMetadataKey{TransactionalID: id}
		value := kmsg.TxnMetadataValue{ProducerID: producerID, ProducerEpoch: epoch, TimeoutMillis: 10000, LastUpdateTimestamp: unexpired, StartTimestamp: -1}
		record := &kgo.Record{Topic: "__transaction_state", Key: key.AppendTo(nil), Value: value.AppendTo(nil)}
		harness.Must(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	cluster.Nodes[0].Stop()
	harness.Must(t, cluster.Nodes[0].Start(t.Context()))
}

func lastEpochStillFences(f *fixture, callerFences bool) {
	old := f.open()
	f.must(f.send(old, "old"))
	f.begin(old, "open at the takeover, which costs a further epoch")
	successor := f.open()
	if old.MustFencePartitions() || !successor.MustFencePartitions() {
		f.T.Fatalf("the epochs are %d and %d", old.epoch.Load().number, successor.epoch.Load().number)
	}
	if callerFences {
		f.must(successor.FencePartitions(f.ctx, map[string]int{f.data.Name: 2}))
	}
	f.must(f.send(successor, "new"))
	if successor.MustFencePartitions() || successor.epoch.Load().producerID == old.epoch.Load().producerID {
		f.T.Fatal("the producer id has not changed")
	}
	f.fails(f.send(old, "stale"), ErrFenced)
	f.must(f.commit(successor, "successor"))
	f.holds(f.data, "old", "new")
	f.holds(f.marks, "successor")
}

func transactionsPassTheFinalEpoch(f *fixture) {
	p := f.open()
	first := p.epoch.Load().identity
	var want []string
	for i := range 5 {
		want = append(want, fmt.Sprint(i))
		f.must(f.commit(p, want[i]))
		f.begin(p, "aborted")
		f.must(p.Renew(f.ctx))
	}
	if first.number != finalEpoch-2 || p.epoch.Load().producerID == first.producerID {
		f.T.Fatalf("went from %v to %v", first, p.epoch.Load().identity)
	}
	f.holds(f.marks, want...)
}

func expiredIDEndsItsOwner(f *fixture) {
	harness.NeedsKafka(f.T, 3, 0, "DescribeTransactions")
	replaced, idle := f.open(), f.open()
	harness.Eventually(f.T, "the id has expired", func() error {
		described, err := f.Admin.DescribeTransactions(f.ctx, f.Name)
		if !errors.Is(described[f.Name].Err, kerr.TransactionalIDNotFound) {
			return errors.Join(errors.New("it is known"), err)
		}
		return nil
	})
	f.fails(f.commit(idle, "expired"), ErrFenced)
	f.fails(replaced.Renew(f.ctx), ErrFenced) // although the coordinator grants it an epoch
	f.must(f.commit(f.open(), "reopened"))
	f.holds(f.marks, "reopened")
}
