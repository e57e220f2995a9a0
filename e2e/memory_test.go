//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// staysWithinTheFormula checks a bridge's peak against the bound in docs/mongodb.md, for the default BUFFER.
func staysWithinTheFormula(t *testing.T, bridge *harness.Bridge, cursors, largestEvent int64) {
	t.Helper()
	const mib = 1 << 20
	peak, bound := bridge.PeakRSS(), 64*mib+64*mib+cursors*mib/2+5*largestEvent
	t.Logf("the peak was %d MiB of %d", peak/mib, bound/mib)
	if peak > bound {
		t.Fail()
	}
}

// holds waits until topics have so many records in all, without reading them.
func (s scene) holds(count int64, topics ...string) {
	harness.Eventually(s.t, "every record", func() error {
		ends, err := s.Admin.ListEndOffsets(s.t.Context(), topics...)
		var sum int64
		for _, topic := range topics {
			end, _ := ends.Lookup(topic, 0)
			sum += end.Offset
		}
		if err == nil && sum != count {
			err = fmt.Errorf("%d of %d", sum, count)
		}
		return err
	})
}

func TestLargestDocumentsWithBothImagesStayWithinTheMemoryFormula(t *testing.T) {
	t.Parallel()
	roomy := harness.StartMongo(t, stack.MongoOptions{CacheGB: 1})
	s := newScene(t, harness.WithoutRace(), harness.OnMongo(roomy.URI))
	s.needs(6, "stored images")
	const size, updates = 15_000_000, 5
	s.CreateTopic(s.NS("orders"), 1, "max.message.bytes=64000000")
	s.do(`{"create":"orders","changeStreamPreAndPostImages":{"enabled":true}}`)
	s.Set("BEFORE=required", "FULL_DOCUMENT=required", "SNAPSHOT=never")
	s.Run().Stop()
	s.put("orders", bson.M{"_id": 1, "text": noise(size)})
	for range updates {
		s.set("orders", 1, bson.M{"text": noise(size)}) // both images and the delta
	}
	bridge := s.Run()
	s.holds(1+updates, s.NS("orders"))
	staysWithinTheFormula(t, bridge, 1, 3*size)
}

func TestFiftyBusyCursorsStayWithinTheMemoryFormula(t *testing.T) {
	t.Parallel()
	own := harness.StartMongo(t, stack.MongoOptions{}) // each cursor would read the other tests' oplog too
	s := newScene(t, harness.WithoutRace(), harness.OnMongo(own.URI))
	const cursors, each = 50, 600
	text := strings.Repeat(noise(1000), 10)
	var names, topics []string
	for i := range cursors {
		names = append(names, fmt.Sprint("c", i))
		topics = append(topics, s.NS(names[i]))
	}
	s.Watch(names...)
	s.Set("SCOPE=collection", "TOPIC_PARTITIONS=1", "SNAPSHOT=never")
	s.Set(fmt.Sprintf(`PIPELINE=[{"$set":{"fullDocument.text":%q}}]`, text)) // large events from a small oplog
	proxy := s.Proxy()
	s.Run().Stop()
	documents := make([]bson.M, each)
	for id := range documents {
		documents[id] = bson.M{"_id": id}
	}
	for _, name := range names {
		_, err := s.DB.Collection(name).InsertMany(t.Context(), documents)
		harness.Must(t, err)
	}
	stall := proxy.Stall(func(request kmsg.Request) bool {
		return slices.ContainsFunc(topics, func(topic string) bool { return harness.Produce(topic)(request) })
	})
	bridge := s.Start()
	stall.Await()
	bridge.Until("a request to Kafka has been retried", func() error { // by when every cursor has read ahead
		return lacks(bridge.Log(), "retrying")
	})
	stall.Release()
	s.holds(cursors*each, topics...)
	staysWithinTheFormula(t, bridge, cursors, int64(len(text)))
}
