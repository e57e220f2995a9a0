//go:build e2e

package harness

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

func TestMain(m *testing.M) { Main(m) }

// A producer without idempotence shows each fault as a duplicate.
func TestProxyFaultsReachTheTopic(t *testing.T) {
	s := New(t)
	topic := s.NS("orders")
	reader := s.Reader(topic)
	if records := reader.Read(); len(records) != 0 {
		t.Fatalf("a missing topic holds %v", records)
	}
	s.CreateTopic(topic, 1)
	proxy := s.Proxy()
	producer := NewKafkaClient(t, proxy.Brokers, kgo.DisableIdempotentWrite(), kgo.MaxVersions(kversion.V3_0_0()))
	send := func(value string) {
		Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}

	proxy.DropReply(Produce(topic))
	send("a")
	late := proxy.Strand(Produce(topic))
	send("b")
	proxy.Cut()
	proxy.Heal()
	send("c")
	late.Release()

	var got string
	for _, record := range reader.Read() {
		got += string(record.Value)
	}
	if got != "aabcb" {
		t.Errorf("the topic holds %q, want aabcb", got)
	}
}
