//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
)

const (
	deliveryExactly = "DELIVERY=exactly-once"
	deliveryAtLeast = "DELIVERY=at-least-once"
)

// deliveryModes has the rules for a topic after a crash.
var deliveryModes = map[string]harness.Rules{deliveryAtLeast: harness.AtLeastOnce, deliveryExactly: harness.Once}

// deliveryCommitOf matches the end of the next transaction that follows a write to a topic.
func deliveryCommitOf(topic string) harness.Match {
	return harness.After(harness.Produce(topic), harness.Kind(kmsg.EndTxn))
}

// deliveryCheckOnce is Check for a topic that must hold no replay. Further
// writes go first, because a replay could otherwise arrive after the check.
func deliveryCheckOnce(s *harness.Scenario, w *harness.Writer) []harness.Record {
	s.T.Helper()
	w.Mix(20)
	return s.Check(w, harness.Once)
}

// deliveryRequireAborted shows that a staged fault did cost a transaction.
func deliveryRequireAborted(s *harness.Scenario, topic string) {
	s.T.Helper()
	if all, committed := s.UncommittedReader(topic).Read(), s.Reader(topic).Read(); len(all) <= len(committed) {
		s.T.Fatalf("%s has no aborted record: %d written, %d committed", topic, len(all), len(committed))
	}
}

// deliveryAuditCounts returns how many committed audit records there are of each type.
func deliveryAuditCounts(s *harness.Scenario) map[string]int {
	s.T.Helper()
	counts := map[string]int{}
	for _, record := range s.Reader(s.Name + ".audit").Read() {
		var entry struct{ Type string }
		harness.Must(s.T, json.Unmarshal(record.Value, &entry))
		counts[entry.Type]++
	}
	return counts
}

func TestExactlyOnceSurvivesAKillAtEachStepOfATransaction(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Set(deliveryExactly)
	proxy, orders := s.Proxy(), s.Writer("orders")
	bridge := s.Run()
	steps := []func() harness.Match{
		func() harness.Match { return harness.Produce(orders.Topic) },
		func() harness.Match {
			return harness.After(harness.Produce(orders.Topic), harness.Produce(s.CheckpointTopic))
		},
		func() harness.Match { return deliveryCommitOf(orders.Topic) },
	}
	for _, step := range steps {
		for _, landsFirst := range []bool{true, false} { // or after the successor has caught up
			last := proxy.Hold(step())
			orders.Mix(50)
			last.Await()
			s.Crash(bridge)
			if landsFirst {
				last.Release()
			}
			orders.Transaction(2)
			bridge = s.Run()
			s.Check(orders, harness.Once)
			last.Release()
		}
	}
	deliveryCheckOnce(s, orders)
	deliveryRequireAborted(s, orders.Topic)
}

func TestExactlyOnceSurvivesAKillInsideASnapshot(t *testing.T) {
	t.Parallel()
	const documents = 2000
	s := harness.New(t)
	s.Set(deliveryExactly, "SNAPSHOT_RATE=1000")
	proxy, orders, audit := s.Proxy(), s.Writer("orders"), s.Name+".audit"
	orders.Insert(documents)
	for _, moment := range []harness.Match{
		deliveryCommitOf(audit),
		harness.After(deliveryCommitOf(orders.Topic), deliveryCommitOf(orders.Topic)),
		harness.After(deliveryCommitOf(orders.Topic), harness.Produce(orders.Topic)),
	} {
		last := proxy.Hold(moment)
		bridge := s.Start()
		last.Await()
		s.Crash(bridge)
		orders.Mix(30)
	}
	s.Run()
	orders.Mix(30)

	copied := map[string]bool{}
	for _, record := range s.Check(orders, harness.Rules{NoReplays: true, Copied: true}) {
		if record.Op() == "snapshot" {
			if copied[string(record.Key)] {
				t.Fatalf("%v was copied twice", record)
			}
			copied[string(record.Key)] = true
		}
	}
	s.Reader(audit).Await(2)
	if counts := deliveryAuditCounts(s); !maps.Equal(counts, map[string]int{"copy": 1, "copied": 1}) {
		t.Errorf("the audit topic has %v", counts)
	}
	deliveryRequireAborted(s, orders.Topic)
	deliveryRequireAborted(s, audit)
}

func TestExactlyOnceSurvivesAKillWhileCommittingADrop(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Set(deliveryExactly)
	proxy, orders, audit := s.Proxy(), s.Writer("orders"), s.Name+".audit"
	bridge := s.Run()
	orders.Insert(10)
	s.Check(orders, harness.Once)

	commit := proxy.Hold(deliveryCommitOf(audit))
	harness.Must(t, orders.Collection.Drop(t.Context()))
	commit.Await()
	s.Crash(bridge)
	s.Run()
	orders.Insert(10)
	if records := s.Check(orders, harness.Once); len(records) != 20+3 {
		t.Errorf("there are %d records for 20 inserts and a drop in each of 3 partitions", len(records))
	}
	if counts := deliveryAuditCounts(s); counts["drop"] != 1 {
		t.Errorf("the audit topic has %v", counts)
	}
	deliveryRequireAborted(s, audit)
}

func TestExactlyOnceSurvivesAKillWhileParkingAnOversizeRecord(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Watch("orders", "users")
	s.Set(deliveryExactly, "SCOPE=database", "COMPRESSION=none")
	proxy, orders, users := s.Proxy(), s.Writer("orders"), s.Writer("users")
	s.CreateTopic(orders.Topic, 3)
	s.Run().Stop()
	orders.Mix(30)
	users.Mix(30)
	orders.Padding = 2 << 20
	orders.Insert(1)
	orders.Padding = 0
	orders.Mix(30)
	users.Mix(30)

	commit := proxy.Hold(deliveryCommitOf(s.Name + ".audit"))
	bridge := s.Start()
	commit.Await()
	s.Crash(bridge)
	bridge = s.Run()
	bridge.AwaitLog("parked", "max.message.bytes")
	deliveryCheckOnce(s, users)
	if before := s.Reader(orders.Topic).Read(); len(before) != 30 {
		t.Fatalf("the parked topic has %d records, and 30 came before the large one", len(before))
	}
	bridge.Stop()

	_, err := s.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("8388608")}}, orders.Topic)
	harness.Must(t, err)
	s.Run()
	deliveryCheckOnce(s, orders)
	deliveryCheckOnce(s, users)
	if counts := deliveryAuditCounts(s); counts["parked"] != 1 {
		t.Errorf("the audit topic has %v", counts)
	}
}

func TestExactlyOnceFillsTransactionsWhenBusy(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Set(deliveryExactly, "BUFFER=1MiB")
	proxy, orders := s.Proxy(), s.Writer("orders")
	bridge, reader := s.Run(), s.Reader(orders.Topic)
	bridge.Stop()

	var batches, commits atomic.Int32
	proxy.Observe(func(request kmsg.Request) {
		if harness.Produce(orders.Topic)(request) {
			batches.Add(1)
		} else if harness.Kind(kmsg.EndTxn)(request) && batches.Load() > 0 {
			commits.Add(1)
		}
	})
	orders.Padding = 2000
	orders.Insert(2000)
	s.Start()
	reader.Await(len(orders.Writes()))
	if commits.Load() >= batches.Load() {
		t.Errorf("a backlog of %d batches took %d transactions", batches.Load(), commits.Load())
	}
	s.Check(orders, harness.Once)
}

func TestExactlyOnceSurvivesATransactionTimeout(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Set(deliveryExactly)
	proxy, orders := s.Proxy(), s.Writer("orders")
	s.Run()
	commits := proxy.Stall(deliveryCommitOf(orders.Topic))
	orders.Mix(50)
	commits.Await()
	deliveryAwaitTransaction(s, orders.Topic, "CompleteAbort")
	commits.Release()
	deliveryCheckOnce(s, orders)
	deliveryRequireAborted(s, orders.Topic)
}

func deliveryTransactionalID(s *harness.Scenario, worker string) string {
	return "tailrace." + s.Name + "/worker/" + worker
}

// deliveryAwaitTransaction waits until the coordinator has a worker's id in a state; "" is unknown.
func deliveryAwaitTransaction(s *harness.Scenario, worker, state string) {
	s.T.Helper()
	harness.NeedsKafka(s.T, 3, 0, "DescribeTransactions")
	id := deliveryTransactionalID(s, worker)
	harness.Eventually(s.T, fmt.Sprintf("%s is in state %q", id, state), func() error {
		described, err := s.Admin.DescribeTransactions(s.T.Context(), id)
		if err == nil && described[id].State != state {
			return fmt.Errorf("it is in state %q", described[id].State)
		}
		return err
	})
}

func TestLostRepliesAndLateRequestsMakeNoDuplicate(t *testing.T) {
	t.Parallel()
	for mode := range deliveryModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t)
			s.Set(mode)
			proxy, orders := s.Proxy(), s.Writer("orders")
			s.Run()
			stop := orders.Background()
			for _, match := range []harness.Match{
				harness.Produce(orders.Topic), harness.Produce(s.CheckpointTopic), harness.Kind(kmsg.AddPartitionsToTxn), harness.Kind(kmsg.EndTxn),
			} {
				proxy.DropReply(match).Await()
				late := proxy.Strand(match)
				late.Await()
				// It lands inside a later transaction, which it must neither join nor end.
				later := proxy.Hold(harness.After(deliveryCommitOf(s.CheckpointTopic), harness.Produce(s.CheckpointTopic)))
				later.Await()
				late.Release()
				later.Release()
			}
			stop()
			deliveryCheckOnce(s, orders)
		})
	}
}

func TestSwitchingDeliveryUnderWritesLosesNothing(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	proxy, orders := s.Proxy(), s.Writer("orders")
	bridge := s.Run(deliveryAtLeast)
	stop := orders.Background()
	reader := s.Reader(orders.Topic)
	reader.Await(50)
	bridge.Stop()
	if reader.Read(); reader.Markers > 0 {
		t.Fatalf("at-least-once wrote %d transaction markers", reader.Markers)
	}

	bridge = s.Run(deliveryExactly)
	reader.Await(len(orders.Writes()))
	commit := proxy.Hold(deliveryCommitOf(orders.Topic))
	commit.Await()
	s.Crash(bridge)
	bridge = s.Run(deliveryAtLeast)
	commit.Release()
	stop()
	deliveryCheckOnce(s, orders)
	deliveryRequireAborted(s, orders.Topic)

	batch := proxy.Hold(harness.Produce(orders.Topic))
	orders.Mix(50)
	batch.Await()
	s.Crash(bridge)
	orders.Mix(200)
	s.Run(deliveryExactly)
	s.Check(orders, harness.AtLeastOnce)
	instancesRequireFenced(s, batch, orders.Topic)
}
