//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestKillInABacklogReplaysNoMoreThanTheBuffer(t *testing.T) {
	t.Parallel()
	const buffer = 2 << 20
	s := newScene(t)
	proxy := s.Proxy()
	s.Set("BUFFER=2MiB")
	orders := s.Writer("orders")
	orders.Padding = 4000
	s.Run().Stop()
	orders.Insert(3000)

	proxy.Delay(30 * time.Millisecond)
	bridge := s.Start()
	s.Reader(orders.Topic).Await(1200)
	bridge.Kill()
	proxy.Heal()
	s.Run()
	replays := len(s.Check(orders, harness.AtLeastOnce)) - len(orders.Writes())
	if replays*orders.Padding > buffer {
		t.Errorf("%d records of %d bytes were replayed, which is more than the buffer", replays, orders.Padding)
	}
}

func TestKafkaOutageHoldsTheCheckpointAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	kafka := harness.StartKafka(t, stack.KafkaOptions{Properties: map[string]string{"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500"}})
	s := newScene(t, harness.OnKafka(kafka.Brokers()))
	orders := s.Writer("orders")
	bridge := s.Run()
	stop := orders.Background()
	s.Reader(orders.Topic).Await(50)

	kafka.Nodes[0].Stop()
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, kafka.Brokers()[0])
	bridge.AwaitAnswer("/healthz", http.StatusOK)
	harness.Must(t, kafka.Nodes[0].Start(t.Context()))
	bridge.AwaitReady()
	stop()
	s.Check(orders, harness.Once)
}

func TestCheckpointWaitsForTheAcknowledgement(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	proxy := s.Proxy()
	orders := s.Writer("orders")
	bridge := s.Run()
	stall := proxy.Stall(harness.Produce(orders.Topic))
	orders.Mix(20)
	stall.Await()
	for range 2 { // checkpoints go on being committed, at the old position
		commit := proxy.Hold(harness.Kind(kmsg.EndTxn))
		commit.Await()
		commit.Release()
	}
	bridge.Kill()

	s.Set("KAFKA_BROKERS=" + strings.Join(s.Brokers, ",")) // the stalled records never arrive
	s.Run()
	s.Check(orders, harness.Once)
}

func TestLostProduceReplyRepeatsAndReordersNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	proxy := s.Proxy()
	orders := s.Writer("orders")
	s.Run()
	for range 3 {
		lost := proxy.DropReply(harness.Produce(orders.Topic))
		orders.Mix(60)
		lost.Await()
	}
	s.Check(orders, harness.Once)
}

func TestKillInsideATransactionLosesNoneOfItsEvents(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	proxy := s.Proxy()
	s.Set("BUFFER=1MiB") // each event goes alone, and is committed before the next
	orders := s.Writer("orders")
	orders.Padding = 600_000
	bridge := s.Run()
	produces, toOrders := 0, harness.Produce(orders.Topic)
	second := proxy.Stall(func(request kmsg.Request) bool {
		if toOrders(request) {
			produces++
		}
		return toOrders(request) && produces > 1
	})
	orders.Transaction(2)
	second.Await()
	bridge.Kill()

	s.Set("KAFKA_BROKERS=" + strings.Join(s.Brokers, ","))
	s.Run()
	s.Check(orders, harness.AtLeastOnce)
}

func TestStalledBrokerUnderLargeDocumentsKeepsMemoryNearTheBudget(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.WithoutRace())
	proxy := s.Proxy()
	s.Set("TOPIC_PARTITIONS=1")
	bridge := s.Run()
	stall := proxy.Stall(harness.Produce(s.NS("orders")))
	const documents, limit = 80, 256 << 20 // 400 MB
	text := strings.Repeat(noise(1000), 5000)
	for id := range documents {
		s.put("orders", bson.M{"_id": id, "text": text})
	}
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable)
	stall.Release()
	harness.Eventually(t, "every document", func() error {
		ends, err := s.Admin.ListEndOffsets(t.Context(), s.NS("orders"))
		if end, _ := ends.Lookup(s.NS("orders"), 0); err == nil && end.Offset != documents {
			err = fmt.Errorf("%d records", end.Offset)
		}
		return err
	})
	if peak := bridge.PeakRSS(); peak > limit {
		t.Errorf("peak memory was %d MiB", peak>>20)
	}
}

func TestOversizeRecordParksOnlyItsCollectionUntilItIsFixed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.CreateTopic(s.NS("orders"), 1)
	users := s.Writer("users")
	bridge := s.Run()
	s.put("orders", bson.M{"_id": 1})
	s.put("orders", bson.M{"_id": 2, "text": noise(2 << 20)})
	s.put("orders", bson.M{"_id": 3})
	users.Mix(30)
	bridge.AwaitLog("parked", s.NS("orders"), "document 2", "2.0 MiB", "max.message.bytes", "ON_OVERSIZE")
	s.Check(users, harness.Once)
	s.expect(s.NS("orders"), "insert 1")
	bridge.Stop()

	s.alterTopic(s.NS("orders"), "max.message.bytes", "8000000")
	users.Mix(30)
	s.Run()
	s.expect(s.NS("orders"), "insert 1", "insert 2", "insert 3")
	s.Check(users, harness.Once)
}

func TestOversizeRecordCanBeSkippedOrReplacedByAReference(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.CreateTopic(s.NS("orders"), 1)
	bridge := s.Run()
	s.exits(s.Command("checkpoints", "skip", s.NS("orders")), 1, "not parked")
	for id := range 2 {
		s.put("orders", bson.M{"_id": id, "text": noise(2 << 20)})
	}
	s.put("orders", bson.M{"_id": 2})
	stopWhenParked(bridge, "document 0")
	s.listed("parked", "document 0")

	s.exits(s.Command("checkpoints", "skip", s.NS("orders")), 0)
	s.Run("ON_OVERSIZE=reference")
	reference := s.expect(s.NS("orders"), "insert 1", "insert 2")[0]
	if reference.Header("tailrace.oversize") == "" || reference.Value == nil || len(reference.Value) > 1000 {
		t.Errorf("the reference is %v", reference)
	}
	if note := s.audited("request", s.NS("orders")); !strings.Contains(note.Message, "skip") {
		t.Errorf("the audit record says %q", note.Message)
	}
}

func TestSizeLimitLoweredWhileRunningLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1")
	orders := s.Writer("orders")
	orders.Padding = 20_000
	s.Run()
	s.alterTopic(orders.Topic, "max.message.bytes", "50000")
	orders.Insert(100)
	s.Check(orders, harness.Once)
}

func TestAddedPartitionsStayUnusedUntilAdopted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders := s.Writer("orders")
	bridge := s.Run()
	orders.Mix(50)
	_, err := s.Admin.UpdatePartitions(t.Context(), 6, orders.Topic)
	harness.Must(t, err)
	bridge.AwaitLog(orders.Topic, "TAILRACE_TOPIC_PARTITIONS=6")
	orders.Mix(50)
	bridge.Stop()
	bridge = s.Run()
	orders.Mix(50)
	s.Check(orders, harness.Rules{NoReplays: true, Partitions: 3})
	s.listed("TAILRACE_TOPIC_PARTITIONS=6")
	bridge.Stop()

	s.Run("TOPIC_PARTITIONS=6")
	orders.Insert(50)
	for _, record := range s.Reader(orders.Topic).Await(len(orders.Writes())) {
		if record.Partition >= 3 {
			return
		}
	}
	t.Error("no record is in a new partition")
}

func TestEveryEncodingAndCodecReadsBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders := s.Writer("orders")
	orders.Padding = 300
	for i, codec := range []string{" LZ4 ", "snappy", "zstd", "gzip", "none"} {
		bridge := s.Run("COMPRESSION="+codec, "ENCODING="+[]string{"relaxed", "Canonical", "bson\n"}[i%3], "BUFFER=32 mb")
		orders.Mix(20)
		s.Check(orders, harness.Once)
		bridge.Stop()
	}
	codecs := map[uint8]bool{}
	for _, record := range s.Check(orders, harness.Once) {
		codecs[record.Attrs.CompressionType()] = true
	}
	if len(codecs) != 5 {
		t.Errorf("the batches have the codecs %v", codecs)
	}
}
