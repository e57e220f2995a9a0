//go:build e2e

package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// instancesRequireFenced delivers a replaced owner's batch, which a topic at rest must refuse.
func instancesRequireFenced(s *harness.Scenario, batch *harness.Fault, topic string) {
	s.T.Helper()
	reader := s.UncommittedReader(topic)
	before := len(reader.Read())
	batch.Release()
	if late := reader.Read()[before:]; len(late) > 0 {
		s.T.Fatalf("the replaced owner added %d records, from %v", len(late), late[0])
	}
}

// instancesFreeze stops a bridge with SIGSTOP and has the group give it up.
func instancesFreeze(s *harness.Scenario, bridge *harness.Bridge) {
	s.T.Helper()
	bridge.Pause()
	s.Expel(bridge)
}

// A publishes two versions of a document. B takes over and replays the first. If
// A's checkpoint counted now, B's successor would leave the first as the last.
func TestLateCheckpointOfAReplacedOwnerNeverCounts(t *testing.T) {
	t.Parallel()
	for _, step := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn} {
		t.Run(step.Name(), func(t *testing.T) {
			t.Parallel()
			s := harness.New(t)
			proxy, orders, owners := s.Proxy(), s.Writer("orders"), s.Owners()
			a := s.Run()
			held := harness.Kind(step)
			if step == kmsg.Produce {
				held = harness.Produce(s.CheckpointTopic)
			}
			late := proxy.Hold(harness.After(harness.Produce(orders.Topic), held))
			orders.Padding = 100 << 10 // with B's buffer, a batch to itself
			orders.Transaction(1)
			late.Await()
			instancesFreeze(s, a)

			second := s.Proxy().Hold(harness.After(harness.Produce(orders.Topic), harness.Produce(orders.Topic)))
			b := s.Start("BUFFER=1MiB")
			second.Await()
			b.Kill()
			if records := s.Reader(orders.Topic).Read(); records[len(records)-1].Op() != "insert" {
				t.Fatalf("B has not left the first version last: %v", records)
			}
			late.Release()
			if worker := owners.Workers()[orders.Topic]; worker.Starts != 2 {
				t.Fatalf("A has moved the checkpoint: %+v", worker)
			}
			s.Expel(b)
			s.Start()
			a.Resume()
			s.Check(orders, harness.AtLeastOnce)
		})
	}
}

func TestNothingIsLostWhenAFrozenOwnerWakesAndItsSuccessorDies(t *testing.T) {
	instancesInBothModes(t, func(_ *testing.T, s *harness.Scenario, rules harness.Rules) {
		proxy, orders, owners := s.Proxy(), s.Writer("orders"), s.Owners()
		a := s.Run()
		b := s.Run()
		batch := proxy.Hold(harness.Produce(orders.Topic))
		orders.Mix(50)
		batch.Await()
		a.Pause() // and the group finds that out by itself
		orders.Mix(200)
		s.Check(orders, rules)
		instancesRequireFenced(s, batch, orders.Topic)

		stop, before := orders.Background(), owners.Workers()[orders.Topic]
		a.Resume()
		a.AwaitAnswer("/readyz", 200, "other instances hold every worker")
		if worker := owners.Workers()[orders.Topic]; worker.Report.Owner != before.Report.Owner || worker.Run != before.Run {
			s.T.Fatalf("A's waking has interrupted B: %+v", worker)
		}
		s.Crash(b)
		owners.Await(a, 1)
		stop()
		orders.Mix(20)
		s.Check(orders, rules)
	})
}

func TestLateBatchAheadOfTheSuccessorsReplayLeavesNoStaleRecord(t *testing.T) {
	instancesInBothModes(t, func(t *testing.T, s *harness.Scenario, rules harness.Rules) {
		proxy, orders := s.Proxy(), s.Writer("orders")
		a := s.Run()
		batch := proxy.Stall(harness.Produce(orders.Topic)) // on a slow machine there are retries, which must not land either
		orders.Mix(50)
		batch.Await()
		instancesFreeze(s, a)
		orders.Mix(200)

		replay := s.Proxy().Stall(harness.Produce(orders.Topic))
		s.Start()
		replay.Await()
		batch.Release()
		if landed := len(s.UncommittedReader(orders.Topic).Read()); (landed == 0) != rules.NoReplays {
			t.Fatalf("%d records of the replaced owner have landed", landed)
		}
		replay.Release()
		a.Resume()
		orders.Mix(20)
		s.Check(orders, rules)
	})
}

// The new worker has another transactional id, so its writes fence nobody.
func TestLateBatchOfAWorkerThatTheNewSettingsLackIsFenced(t *testing.T) {
	t.Parallel()
	for name, watch := range map[string]string{"named collection": "orders", "collection new to a pattern": "ord*"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t)
			s.Watch(watch)
			proxy, orders := s.Proxy(), s.Writer("orders")
			old := s.Run()
			batch := proxy.Hold(harness.Produce(orders.Topic))
			orders.Mix(50)
			batch.Await()
			instancesFreeze(s, old)
			orders.Mix(200)

			s.Run("SCOPE=cluster")
			s.Check(orders, harness.AtLeastOnce)
			instancesRequireFenced(s, batch, orders.Topic)
			old.Resume()
			old.AwaitAnswer("/readyz", 200, "another instance runs with other settings")
			orders.Mix(20)
			s.Check(orders, harness.AtLeastOnce)
		})
	}
}

// An instance that froze at its start wakes to begin the handover to its own
// settings, and dies in it. Those that replaced it must not wait for the rest.
func TestHandoverThatAReplacedInstanceAbandonsBlocksNobody(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Watch("orders", "users")
	owners := s.Owners()
	s.Run().Stop()

	proxy := harness.NewKafkaProxy(t, s.Brokers)
	fromPlan := func(request kmsg.Request) bool {
		init, ok := request.(*kmsg.InitProducerIDRequest)
		return ok && *init.TransactionalID == "tailrace."+s.Name+"/plan"
	}
	handover := proxy.Hold(fromPlan)
	stale := s.Start("SCOPE=database", "KAFKA_BROKERS="+proxy.Brokers[0])
	handover.Await()
	proxy.Stall(harness.Kind(kmsg.Heartbeat))
	instancesFreeze(s, stale)
	first := s.Run()
	owners.Await(first, 2)

	fence := proxy.Hold(harness.After(harness.Kind(kmsg.EndTxn), harness.Kind(kmsg.InitProducerID)))
	proxy.Stall(harness.Kind(kmsg.JoinGroup))
	handover.Release()
	stale.Resume()
	fence.Await()
	stale.Kill()

	settle := instancesWriteTo(s, "orders", "users")
	owners.Await(s.Start(), 1)
	settle(harness.AtLeastOnce)
}

func TestOwnerThatWakesAfterItsTransactionalIDExpiredRepeatsNothing(t *testing.T) {
	t.Parallel()
	cluster := harness.StartKafka(t, stack.KafkaOptions{Properties: map[string]string{
		"transactional.id.expiration.ms":                             "5000",
		"transaction.remove.expired.transaction.cleanup.interval.ms": "500",
	}})
	s := harness.New(t, harness.OnKafka(cluster.Brokers()))
	s.Set(deliveryExactly)
	s.Watch("orders", "users")
	orders, users, owners := s.Writer("orders"), s.Writer("users"), s.Owners()
	a := s.Run()
	write := func() {
		orders.Mix(50)
		users.Mix(50)
	}
	write()
	a.Pause()
	deliveryAwaitTransaction(s, orders.Topic, "")
	deliveryAwaitTransaction(s, users.Topic, "")
	write()
	b := s.Start()
	owners.Await(b, 2)

	write()
	a.Resume()
	owners.Await(a, 1)
	owners.Await(b, 1)
	deliveryCheckOnce(s, orders)
	deliveryCheckOnce(s, users)
}
