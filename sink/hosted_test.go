//go:build e2e

package sink

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/internal/broker"
)

// incompressible returns different values of one size.
func incompressible(count, size int) (values []string) {
	for i := range count {
		values = append(values, string(noise(uint64(i), size)))
	}
	return values
}

func largerThan(size int) harness.Match {
	return func(request kmsg.Request) bool { return len(request.AppendTo(nil)) > size }
}

// firstOf matches only the first few requests that another match does.
func firstOf(count int, match harness.Match) harness.Match {
	return func(request kmsg.Request) bool {
		if count == 0 || !match(request) {
			return false
		}
		count--
		return true
	}
}

func TestRequestsShrinkToABrokersLimit(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	proxy.Reject(largerThan(100_000))
	values := incompressible(60, 10_000)
	f.must(f.send(p, values[:30]...))
	transaction := p.Begin()
	f.must(transaction.Send(f.ctx, recordsOf(f.data, values[30:]...)))
	f.must(transaction.Commit(f.ctx))
	f.holds(f.data, values...)
}

func TestRecordAboveABrokersLimitIsRefusedInBothModes(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	proxy.Reject(largerThan(100_000))
	huge := string(noise(1, 200_000))
	// The first transaction cannot commit, since no answer proves that the record was not written.
	f.fails(p.Begin().Send(f.ctx, recordsOf(f.data, huge)), ErrAborted)
	transaction := p.Begin()
	f.fails(transaction.Send(f.ctx, recordsOf(f.data, "before", huge)), ErrTooLarge)
	f.must(transaction.Commit(f.ctx))
	if err := f.send(p, huge[:150_000]); !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "socket.request.max.bytes") {
		t.Fatal(err)
	}
	f.must(f.send(p, "after"))
	f.holds(f.data, "before", "after")
}

func TestBatchSplitAfterItWasWrittenMakesNoDuplicate(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	proxy.DropReply(harness.Produce(f.data.Name))
	proxy.Reject(firstOf(2*hangUpsToSplit-1, harness.Produce(f.data.Name))) // enough for two splits
	values := incompressible(20, 10_000)
	f.must(f.send(p, values...))
	if limits := p.client.RequestLimits(); limits.Target > 60_000 {
		t.Fatalf("the batch was not split twice: %+v", limits)
	}
	f.must(f.send(p, "next"))
	f.holds(f.data, append(values, "next")...)
}

func TestNoRequestPassesTheConfiguredLimit(t *testing.T) {
	f := newFixture(t)
	proxy := harness.NewKafkaProxy(t, f.Brokers)
	const limit = 100_000
	client, err := broker.New(broker.Settings{Brokers: proxy.Brokers, MaxRequest: limit}, "test")
	f.must(err)
	defer client.Close()
	p, err := Open(f.ctx, client, f.Name, LZ4)
	f.must(err)
	tooLarge := proxy.Reject(largerThan(limit))
	values := incompressible(30, 10_000)
	set := recordsOf(f.data, values...)
	for _, value := range values {
		set.Add(f.marks, 0, nil, []byte(value), nil)
	}
	f.must(p.Send(f.ctx, set))
	f.fails(f.send(p, string(noise(1, limit))), ErrTooLarge)
	f.holds(f.data, values...)
	f.holds(f.marks, values...)
	if tooLarge.CaughtWithin(time.Millisecond) {
		t.Fatal("a request passed the limit")
	}
}

func TestBatchesInFlightTogetherStayInOrderAndSingleThroughFaults(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	small := &Topic{Name: f.data.Name, MaxBytes: 100} // a batch for each record
	random := rand.New(rand.NewPCG(1, 2))
	var want []string
	for round := range 24 {
		skip := random.IntN(8)
		later := func(request kmsg.Request) bool {
			if !harness.Produce(small.Name)(request) {
				return false
			}
			skip--
			return skip == -1
		}
		fault := []func(harness.Match) *harness.Fault{proxy.DropReply, proxy.Strand, proxy.Reject}[round%3](later)
		for range 12 {
			want = append(want, fmt.Sprintf("%020d", len(want)))
		}
		set := recordsOf(small, want[len(want)-12:]...)
		if round%2 == 0 {
			f.must(p.Send(f.ctx, set))
		} else {
			transaction := p.Begin()
			f.must(transaction.Send(f.ctx, set))
			f.must(transaction.Commit(f.ctx))
		}
		fault.Await()
		fault.Release()
	}
	f.holds(f.data, want...)
}

func TestNoBatchOvertakesARefusedOne(t *testing.T) {
	f := newFixture(t)
	p, huge := f.open(), string(noise(1, 2<<20))
	f.fails(f.send(p, huge, "behind the first batch"), ErrTooLarge)
	f.must(f.send(p, "known"))
	transaction := p.Begin()
	f.fails(transaction.Send(f.ctx, recordsOf(f.data, "before", huge, "in flight behind it")), ErrTooLarge)
	f.must(transaction.Commit(f.ctx))
	f.holds(f.data, "known", "before")
}

func TestErrorsThatNoRetryFixesNameTheirRemedy(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	for code, remedy := range map[*kerr.Error]string{
		kerr.ClusterAuthorizationFailed: "IdempotentWrite", kerr.UnsupportedVersion: "choose one of another kind",
		kerr.UnsupportedForMessageFormat: "message.format.version", kerr.PolicyViolation: "ask the cluster's operator",
	} {
		harness.Rewrite(proxy, func(reply *kmsg.ProduceResponse) { reply.Topics[0].Partitions[0].ErrorCode = code.Code })
		if refusal, _ := errors.AsType[*RefusedError](f.send(p, "value")); refusal == nil || !strings.Contains(refusal.Error(), remedy) {
			t.Errorf("%s: %v", code.Message, refusal)
		}
	}
	harness.Rewrite(proxy, func(reply *kmsg.InitProducerIDResponse) { reply.ErrorCode = kerr.UnsupportedVersion.Code })
	f.fails(p.Renew(f.ctx), broker.ErrUnsupported)
}

func TestQuotaIsReportedAndFailsNoRequest(t *testing.T) {
	f := newFixture(t)
	f.LimitProducer(f.Name, 10_000)
	client, err := broker.New(broker.Settings{Brokers: f.Brokers}, f.Name)
	f.must(err)
	defer client.Close()
	p, err := Open(f.ctx, client, f.Name, None)
	f.must(err)
	f.must(f.commit(p, "first")) // the coordinator may still be loading
	ctx, fail := context.WithCancelCause(f.ctx)
	defer fail(nil)
	ctx = broker.WithObserver(ctx, fail)
	values := incompressible(30, 100_000) // three batches, each of which mutes its connection for over a minute
	transaction := p.Begin()
	f.must(errors.Join(transaction.Send(ctx, recordsOf(f.data, values...)), transaction.Commit(ctx), context.Cause(ctx)))
	if left := time.Until(p.ThrottledUntil()); left < time.Minute {
		t.Fatalf("it is throttled for %s", left)
	}
	f.holds(f.data, values...)
}

// BenchmarkSend sends record sets of 8 MiB to one partition, as a worker does to a distant broker.
func BenchmarkSend(b *testing.B) {
	records := events(6000)
	for _, delay := range []time.Duration{0, 400 * time.Millisecond} {
		b.Run(fmt.Sprint("delay=", delay), func(b *testing.B) {
			f := newFixtureOn(b, harness.SharedBrokers(b))
			topic := f.topic("large", 1, "max.message.bytes=8388608")
			topic.MaxBytes = 8 << 20
			p := f.open()
			if delay > 0 {
				var proxy *harness.KafkaProxy
				p, proxy = f.openBehindProxy()
				proxy.Delay(delay)
			}
			f.must(p.Send(f.ctx, recordsOf(topic, "first")))
			for b.Loop() {
				set := NewRecordSet()
				for _, r := range records {
					set.Add(topic, 0, r.Key, r.Value, r.Headers)
				}
				b.SetBytes(int64(set.Size()))
				f.must(p.Send(f.ctx, set))
			}
		})
	}
}
