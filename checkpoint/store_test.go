//go:build e2e

package checkpoint

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/internal/broker"
	"tailrace/sink"
)

func TestMain(m *testing.M) { harness.Main(m) }

func storeOn(s *harness.Scenario, brokers []string) *Store {
	client, err := broker.New(broker.Settings{Brokers: brokers}, "test")
	harness.Must(s.T, err)
	s.T.Cleanup(client.Close)
	return NewStore(client, s.CheckpointTopic, s.Name)
}

func commit(s *harness.Scenario, store *Store, changes Changes) {
	s.T.Helper()
	producer, err := sink.Open(s.T.Context(), store.client, s.Name, sink.LZ4)
	harness.Must(s.T, err)
	harness.Must(s.T, Commit(s.T.Context(), producer, store.Records(changes)))
}

func load(s *harness.Scenario, store *Store) State {
	s.T.Helper()
	state, err := store.Load(s.T.Context())
	harness.Must(s.T, err)
	return state
}

func TestStoreBelievesTheStateInATopicThatWasCreatedAgain(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	store := storeOn(s, s.Brokers)
	harness.Must(t, store.Prepare(t.Context()))
	commit(s, store, Changes{Plan: &Plan{Hash: "old", Ready: true}, Control: &Control{Activity: Paused}})
	load(s, store)
	s.RecreateTopic(s.CheckpointTopic, 1, "cleanup.policy=compact")
	other := storeOn(s, s.Brokers)
	for range 2 { // the new log is the longer one, so that no offset shows the change
		commit(s, other, Changes{Plan: &Plan{Hash: "new", Ready: true}})
	}
	if state := load(s, store); state.Plan.Hash != "new" || !state.Plan.Ready || state.Control.Activity != "" {
		t.Fatalf("%+v", state)
	}
}

func TestStartReadsLittleOfALongLog(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.CreateTopic(s.CheckpointTopic, 1, "cleanup.policy=compact", "min.compaction.lag.ms=3600000")
	running := storeOn(s, s.Brokers)
	commit(s, running, Changes{Control: &Control{Activity: Paused}})
	const filler = 40_000
	records := make([]*kgo.Record, filler)
	for i := range records {
		records[i] = &kgo.Record{Topic: s.CheckpointTopic, Key: []byte("another/worker/a"), Value: fmt.Append(nil, i)}
	}
	harness.Must(t, harness.NewKafkaClient(t, s.Brokers, kgo.ProducerBatchMaxBytes(8<<10)).ProduceSync(t.Context(), records...).FirstErr())
	load(s, running)
	commit(s, running, Changes{Plan: &Plan{Hash: "latest"}})

	starting := storeOn(s, s.Brokers)
	if state := load(s, starting); state.Control.Activity != Paused || state.Plan.Hash != "latest" {
		t.Fatalf("%+v", state)
	}
	if read := starting.view.log.unindexed / recordOverhead; read > filler/10 {
		t.Fatalf("it read about %d records", read)
	}
}

func TestTopicIsCompactedAsSoonAsTheHostAllows(t *testing.T) {
	t.Parallel()
	setting := func(s *harness.Scenario, name, want string) {
		harness.Eventually(s.T, name+" is "+want, func() error {
			configs, err := s.Admin.DescribeTopicConfigs(s.T.Context(), s.CheckpointTopic)
			for _, topic := range configs {
				for _, config := range topic.Configs {
					if config.Key == name && config.MaybeValue() == want {
						return nil
					}
				}
			}
			return errors.Join(errors.New("it is not"), err)
		})
	}
	t.Run("segment.bytes is refused", func(t *testing.T) {
		s := harness.New(t)
		proxy := s.Proxy()
		var forbidden atomic.Bool
		proxy.Observe(func(request kmsg.Request) {
			if create, ok := request.(*kmsg.CreateTopicsRequest); ok {
				forbidden.Store(strings.Contains(string(create.AppendTo(nil)), segmentBytes))
			}
		})
		// The lone broker has refused the first number of replicas, so nothing was created.
		harness.Rewrite(proxy, func(reply *kmsg.CreateTopicsResponse) {
			if forbidden.Load() {
				reply.Topics[0].ErrorCode = kerr.PolicyViolation.Code
			}
		})
		harness.Must(t, storeOn(s, proxy.Brokers).Prepare(t.Context()))
		setting(s, segmentMillis, "14400000")
	})
	t.Run("made by hand", func(t *testing.T) {
		s := harness.New(t)
		s.CreateTopic(s.CheckpointTopic, 1, "cleanup.policy=compact", "segment.bytes=500000000")
		harness.Must(t, storeOn(s, s.Brokers).Prepare(t.Context()))
		setting(s, segmentMillis, "14400000")
		setting(s, segmentBytes, "500000000")
	})
}
