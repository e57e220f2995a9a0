//go:build e2e

package sink

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/internal/broker"
)

func TestEveryCodecKeepsNullApartFromEmpty(t *testing.T) {
	f := newFixture(t)
	records := append(events(200),
		record{}, record{Key: []byte{}, Value: []byte{}}, record{Value: noise(1, 200<<10)},
		record{Key: []byte("k"), Headers: []broker.Header{{Key: "null"}, {Key: "", Value: []byte{}}}})
	reader, began := f.Reader(f.data.Name), time.Now().Truncate(time.Millisecond)
	for i, codec := range codecs {
		set := NewRecordSet()
		for _, r := range records {
			set.Add(f.data, 1, r.Key, r.Value, r.Headers)
		}
		f.must(f.openWith(f.Brokers, codec).Send(f.ctx, set))
		var got []record
		for _, r := range reader.Await((i + 1) * len(records))[i*len(records):] {
			if r.Partition != 1 || r.Attrs.CompressionType() != uint8(compressors[codec].code) || r.Timestamp.Before(began) {
				t.Fatalf("%s: %v has codec %d and time %v", codec, r, r.Attrs.CompressionType(), r.Timestamp)
			}
			got = append(got, recordOf(r.Record))
		}
		if !reflect.DeepEqual(records, got) { // cmp takes seconds over so many bytes
			t.Fatalf("%s: %s", codec, cmp.Diff(records, got))
		}
	}
}

func TestALeadersPartitionsShareOneRequest(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	var requests atomic.Int32
	proxy.Observe(func(request kmsg.Request) {
		if request.Key() == kmsg.Produce.Int16() {
			requests.Add(1)
		}
	})
	set := recordsOf(f.data, "a")
	set.Add(f.marks, 0, nil, []byte("b"), nil)
	set.Add(f.data, 1, nil, []byte("a"), nil)
	f.must(p.Send(f.ctx, set))
	f.holds(f.data, "a", "a")
	f.holds(f.marks, "b")
	if requests.Load() != 1 {
		t.Fatalf("%d requests", requests.Load())
	}
}

func TestDroppedReplyMakesNoDuplicate(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	for _, value := range []string{"first", "second", "third"} {
		dropped := proxy.DropReply(harness.Produce(f.data.Name))
		f.must(f.send(p, value))
		dropped.Await()
	}
	f.holds(f.data, "first", "second", "third")
}

func TestBatchThatLandsAfterItsRetryMakesNoDuplicate(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	var want []string
	// The broker remembers five batches.
	for _, overtaking := range []int{1, 8} {
		late := proxy.Strand(harness.Produce(f.data.Name))
		for range overtaking {
			want = append(want, fmt.Sprint(len(want)))
			f.must(f.send(p, want[len(want)-1]))
		}
		late.Await()
		late.Release()
	}
	f.must(f.send(p, "last"))
	f.holds(f.data, append(want, "last")...)
}

func TestSilentNetworkIsNamedAndOutlasted(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	f.must(f.send(p, "before"))
	proxy.Silence()
	causes := make(chan error, 100)
	ctx := broker.WithObserver(f.ctx, func(cause error) { causes <- cause })
	sent := inBackground(func() error { return p.Send(ctx, recordsOf(f.data, "during")) })
	select {
	case cause := <-causes:
		if !strings.Contains(cause.Error(), "no answer") {
			t.Fatal(cause)
		}
	case err := <-sent:
		t.Fatalf("Send returned %v", err)
	}
	proxy.Heal()
	f.must(<-sent)
	f.holds(f.data, "before", "during")
}

// The next batch has the abandoned one's length, and would pass for its duplicate under the same sequence.
func TestAbandonedSendDoesNotSwallowTheNext(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	held := proxy.Hold(harness.Produce(f.data.Name))
	ctx, abandon := context.WithCancel(f.ctx)
	sent := inBackground(func() error { return p.Send(ctx, recordsOf(f.data, "abandoned")) })
	held.Await()
	abandon()
	f.fails(<-sent, context.Canceled)
	held.Release()
	f.must(f.send(p, "next"))
	f.holds(f.data, "abandoned", "next")
}

func TestRefusalsSpareTheOtherTopicsAndTheProducer(t *testing.T) {
	f := newFixture(t)
	p := f.open()
	compacted, deleted := f.topic("compacted", 1, "cleanup.policy=compact"), f.topic("deleted", 1)
	f.must(p.Send(f.ctx, recordsOf(deleted, "known")))
	_, err := f.Admin.DeleteTopic(f.ctx, deleted.Name)
	f.must(err)
	harness.Eventually(t, "the topic is gone", func() error {
		if topics, err := f.Admin.ListTopics(f.ctx); err != nil || topics.Has(deleted.Name) {
			return errors.New("it is listed")
		}
		return nil
	})

	set := recordsOf(f.data, "before", string(noise(1, 2<<20)), "after")
	set.Add(compacted, 0, nil, []byte("no key"), nil)
	set.Add(deleted, 0, nil, []byte("nowhere"), nil)
	set.Add(f.marks, 0, nil, []byte("neighbour"), nil)
	refusal, _ := errors.AsType[*RefusedError](p.Send(f.ctx, set))
	if refusal == nil || len(refusal.Topics) != 3 {
		t.Fatalf("got %v", refusal)
	}
	f.fails(refusal.Topics[f.data.Name], ErrTooLarge)
	f.fails(refusal.Topics[deleted.Name], broker.ErrNoTopic)
	for _, text := range []string{"max.message.bytes", "without key"} {
		if !strings.Contains(refusal.Error(), text) {
			t.Errorf("%q does not say %q", refusal, text)
		}
	}
	compressible := strings.Repeat("x", 5<<20)
	f.must(f.send(p, compressible))
	f.holds(f.data, "before", compressible)
	f.holds(f.marks, "neighbour")
}

func TestBatchPastTheRequestLimitIsRefusedWithoutSending(t *testing.T) {
	f := newFixture(t)
	set := NewRecordSet()
	set.Add(&Topic{Name: f.data.Name, MaxBytes: 1 << 30}, 0, nil, make([]byte, 100<<20), nil)
	f.fails(f.openWith(f.Brokers, None).Send(f.ctx, set), ErrTooLarge)
}

func TestTopicWithALowerLimitThanKnownGetsSmallerBatches(t *testing.T) {
	f := newFixture(t)
	strict := f.topic("strict", 1, "max.message.bytes=3000")
	var values []string
	for i := range uint64(40) {
		values = append(values, string(noise(i, 1000)))
	}
	f.must(f.open().Send(f.ctx, recordsOf(strict, values...)))
	f.holds(strict, values...)
}

func TestRecordThatJustFitsIsAccepted(t *testing.T) {
	f := newFixture(t)
	value := noise(1, f.data.MaxBytes)
	for !f.data.Fits([]byte("key"), value, nil) {
		value = value[1:]
	}
	p := f.open()
	f.must(f.send(p, string(value)))
	f.fails(f.send(p, string(value)+"x"), ErrTooLarge)
}

func TestTopicCreatedAgainTakesTheNextBatch(t *testing.T) {
	f := newFixture(t)
	p := f.open()
	f.must(f.send(p, "old"))
	_, err := f.Admin.DeleteTopic(f.ctx, f.data.Name)
	f.must(err)
	f.CreateTopic(f.data.Name, 2)
	harness.Eventually(t, "the broker has the new topic", func() error {
		ends, err := f.Admin.ListEndOffsets(f.ctx, f.data.Name)
		if end, _ := ends.Lookup(f.data.Name, 0); err != nil || end.Err != nil || end.Offset != 0 {
			return fmt.Errorf("it ends at %d", end.Offset)
		}
		return nil
	})
	f.must(f.send(p, "new"))
	f.holds(f.data, "new")
}
