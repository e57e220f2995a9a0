//go:build e2e

package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
)

func (f *fixture) behindProxy() *harness.KafkaProxy {
	proxy := harness.NewKafkaProxy(f.t, f.brokers)
	f.Client = connect(f.t, Settings{Brokers: proxy.Brokers})
	return proxy
}

// firstFailure returns the first cause that a call reports, and ends the call there.
func (f *fixture) firstFailure(call func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(f.ctx)
	defer stop(nil)
	if err := call(WithObserver(ctx, stop)); ctx.Err() == nil {
		f.t.Fatalf("the call reported no failure, and returned %v", err)
	}
	return context.Cause(ctx)
}

func (f *fixture) describeOnce(ctx context.Context) error {
	_, err := f.Describe(ctx, f.name)
	return err
}

func TestOneFailureCostsOneConnection(t *testing.T) {
	f := newFixture(t)
	f.ensure(TopicSpec{Name: f.name})
	proxy := f.behindProxy()
	const parallel = 4
	occupy := func() {
		var calls sync.WaitGroup
		var held []*harness.Fault
		for range parallel {
			held = append(held, proxy.Hold(harness.Kind(kmsg.DescribeConfigs)))
			calls.Go(func() {
				if err := f.describeOnce(f.ctx); err != nil {
					t.Error(err)
				}
			})
			held[len(held)-1].Await()
		}
		for _, request := range held {
			request.Release()
		}
		calls.Wait()
	}
	occupy()
	before := proxy.Connections()
	proxy.DropReply(harness.Kind(kmsg.DescribeConfigs))
	harness.Must(t, f.describeOnce(f.ctx))
	occupy()
	if opened := proxy.Connections() - before; opened >= parallel {
		t.Fatalf("one failure made %d new connections", opened)
	}
}

func TestBrokerOfAnotherClusterIsNotUsed(t *testing.T) {
	f := newFixture(t)
	proxy := f.behindProxy()
	harness.Must(t, f.describeOnce(f.ctx))
	harness.Rewrite(proxy, func(reply *kmsg.MetadataResponse) { reply.ClusterID = new("another-one") })
	proxy.Cut()
	proxy.Heal()
	if cause := f.firstFailure(f.describeOnce); !strings.Contains(cause.Error(), "another cluster, another-one") {
		t.Fatal(cause)
	}
	harness.Rewrite(proxy, func(*kmsg.MetadataResponse) {})
	harness.Must(t, f.describeOnce(f.ctx))
}

func TestBrokerWithoutTopicIDsIsNotAskedForThem(t *testing.T) {
	f := newFixture(t)
	created := f.ensure(TopicSpec{Name: f.name, Partitions: 2})[0]
	if id, err := f.TopicID(f.ctx, f.name); err != nil || len(id) != 32 || id != created.ID {
		t.Fatalf("the id is %q and was %q: %v", id, created.ID, err)
	}
	proxy := f.behindProxy()
	harness.Rewrite(proxy, func(reply *kmsg.ApiVersionsResponse) {
		for i, offer := range reply.ApiKeys {
			if offer.ApiKey == kmsg.Metadata.Int16() {
				reply.ApiKeys[i].MaxVersion = 8
			}
		}
	})
	proxy.Observe(func(request kmsg.Request) {
		if request.Key() == kmsg.Metadata.Int16() && request.GetVersion() > 8 {
			t.Errorf("sent Metadata v%d", request.GetVersion())
		}
	})
	id, err := f.TopicID(f.ctx, f.name)
	if spans, spansErr := f.Spans(f.ctx, f.name); id != "" || len(spans) != 2 || errors.Join(err, spansErr) != nil {
		t.Fatalf("id %q and spans %v: %v", id, spans, errors.Join(err, spansErr))
	}
}

// The broker is alone, and the proxy has it answer as the only live one of three.
func TestNewTopicWaitsForBrokersThatAreDown(t *testing.T) {
	for name, stage := range map[string]func(*harness.KafkaProxy){
		"default.replication.factor": func(proxy *harness.KafkaProxy) {
			harness.Rewrite(proxy, func(reply *kmsg.CreateTopicsResponse) {
				reply.Topics[0].ErrorCode = kerr.InvalidReplicationFactor.Code
			})
		},
		"__transaction_state has 3 replicas": func(proxy *harness.KafkaProxy) {
			harness.Rewrite(proxy, func(reply *kmsg.MetadataResponse) {
				for i, topic := range reply.Topics {
					if *topic.Topic == "__transaction_state" {
						reply.Topics[i].Partitions = []kmsg.MetadataResponseTopicPartition{{Replicas: []int32{1, 2, 3}}}
					}
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			stage(f.behindProxy())
			cause := f.firstFailure(func(ctx context.Context) error { _, err := f.Ensure(ctx, TopicSpec{Name: f.name}); return err })
			if !strings.Contains(cause.Error(), "waits for more brokers") || !strings.Contains(cause.Error(), name) {
				t.Error(cause)
			}
			if topics, err := f.admin.ListTopics(f.ctx); err != nil || topics.Has(f.name) {
				t.Errorf("the topic was created with too few replicas: %v", err)
			}
		})
	}
}

func TestClusterWithoutTransactionsIsNamed(t *testing.T) {
	for name, lacks := range map[string]kmsg.Key{"lacks EndTxn": kmsg.EndTxn, "only on Premium": kmsg.WriteTxnMarkers} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			harness.Must(t, f.CheckBroker(f.ctx, f.AnyBroker(), f.name))
			proxy := f.behindProxy()
			harness.Rewrite(proxy, func(reply *kmsg.ApiVersionsResponse) {
				reply.ApiKeys = slices.DeleteFunc(reply.ApiKeys, func(offer kmsg.ApiVersionsResponseApiKey) bool { return offer.ApiKey == lacks.Int16() })
			})
			harness.Rewrite(proxy, func(reply *kmsg.FindCoordinatorResponse) {
				reply.ErrorCode = kerr.InvalidRequest.Code
				reply.ErrorMessage = new("only on Premium")
			})
			err := f.CheckBroker(f.ctx, f.AnyBroker(), f.name)
			if text := fmt.Sprint(err); !errors.Is(err, ErrUnsupported) || !strings.Contains(text, "no transactions") || !strings.Contains(text, name) {
				t.Fatal(err)
			}
		})
	}
}

func TestReadUnderAQuotaWaitsAndDoesNotFail(t *testing.T) {
	f := newFixture(t)
	f.ensure(TopicSpec{Name: f.name})
	want := []string{strings.Repeat("a", 10_000), strings.Repeat("b", 10_000)}
	f.write(f.producer(), want...)
	proxy := f.behindProxy()
	var fetches atomic.Int32
	harness.Rewrite(proxy, func(reply *kmsg.FetchResponse) {
		if fetches.Add(1) == 1 {
			reply.ThrottleMillis = 300
			reply.Topics = nil
		}
	})
	end, connections := f.end(), proxy.Connections()
	got, err := f.scan(0, end)
	if err != nil || !slices.Equal(got, want) || proxy.Connections() != connections {
		t.Fatalf("%d records over %d more connections: %v", len(got), proxy.Connections()-connections, err)
	}
}
