//go:build e2e

package sink

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestOnlyCommittedTransactionsAreSeen(t *testing.T) {
	f := newFixture(t)
	p := f.open()
	f.must(f.commit(p, "first"))
	renewed := f.begin(p, "renewed away")
	f.must(p.Renew(f.ctx))
	f.fails(renewed.Commit(f.ctx), ErrAborted)
	f.begin(p, "abandoned")
	f.must(f.commit(p, "second"))
	f.begin(p, "crashed")
	f.must(f.commit(f.open(), "third"))
	f.holds(f.marks, "first", "second", "third")
}

func TestRefusalLeavesATransactionUsable(t *testing.T) {
	f := newFixture(t)
	transaction := f.begin(f.open(), "mark")
	set := recordsOf(f.data, "small", string(noise(1, 2<<20)))
	set.Add(&Topic{Name: f.Name + ".missing", MaxBytes: 1000}, 0, nil, nil, nil)
	if refusal, _ := errors.AsType[*RefusedError](transaction.Send(f.ctx, set)); refusal == nil || len(refusal.Topics) != 2 {
		t.Fatalf("got %v", refusal)
	}
	f.must(transaction.Commit(f.ctx))
	f.holds(f.data, "small")
	f.holds(f.marks, "mark")
}

func TestPlainSendsRunBesideTransactionsWhoseRepliesAreLost(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	var want []string
	for i := range 30 {
		want = append(want, fmt.Sprint(i))
	}
	sent := inBackground(func() (err error) {
		for i := 0; i < len(want) && err == nil; i++ {
			proxy.DropReply(harness.Produce(f.data.Name))
			err = f.send(p, want[i])
		}
		return err
	})
	lost := []harness.Match{harness.Kind(kmsg.EndTxn), harness.Kind(kmsg.AddPartitionsToTxn), harness.Produce(f.marks.Name), harness.Kind(kmsg.InitProducerID)}
	for i, mark := range want {
		proxy.DropReply(lost[i%len(lost)])
		f.must(f.commit(p, mark))
	}
	f.must(<-sent)
	f.holds(f.data, want...)
	f.holds(f.marks, want...)
}

func TestReplacedOwnerNeitherCommitsNorTakesTheIDBack(t *testing.T) {
	f := newFixture(t)
	old := f.open()
	late := f.begin(old, "late")
	successor := f.open()
	f.fails(late.Commit(f.ctx), ErrAborted)
	f.fails(old.Renew(f.ctx), ErrFenced)
	f.fails(f.commit(old, "later"), ErrFenced)
	f.fails(f.send(old, "stale"), ErrFenced)
	f.must(f.commit(successor, "successor"))
	f.holds(f.marks, "successor")
}

func TestReplacedOwnerIsFencedWhereItsSuccessorWrote(t *testing.T) {
	f := newFixture(t)
	old := f.open()
	f.must(f.send(old, "v1"))
	successor := f.open()
	f.must(f.send(successor, "v2"))
	f.fails(f.send(old, "stale"), ErrFenced)
	f.must(f.commit(successor, "successor"))
	f.holds(f.data, "v1", "v2")
}

func TestFencingReachesPartitionsThatTheSuccessorNeverWrote(t *testing.T) {
	f := newFixture(t)
	for range 10 { // the markers race with the old owner's batch
		old, successor := f.open(), f.open()
		f.must(successor.FencePartitions(f.ctx, map[string]int{f.data.Name: 2}))
		f.fails(f.send(old, "stale"), ErrFenced)
	}
	p := f.open()
	f.must(p.FencePartitions(f.ctx, map[string]int{f.data.Name: 2, f.Name + ".deleted": 1}))
	f.must(f.send(p, "fresh"))
	f.holds(f.data, "fresh")
}

func TestSendInFlightWhileATransactionTimesOutIsWrittenOnce(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	transaction := f.begin(p, "timed out")
	written := proxy.DropReply(harness.Produce(f.data.Name))
	retries := proxy.Stall(harness.Produce(f.data.Name))
	sent := inBackground(func() error { return f.send(p, "in flight") })
	written.Await()
	f.awaitTransactionState("CompleteAbort")

	f.fails(transaction.Commit(f.ctx), ErrAborted)
	renewed := inBackground(func() error { return p.Renew(f.ctx) })
	retries.Release()
	f.must(<-sent)
	// An older coordinator answers a producer that timed out as it does one that was replaced.
	if err := <-renewed; errors.Is(err, ErrFenced) && stack.KafkaBefore(4, 4) {
		p = f.open()
	} else {
		f.must(err)
	}
	f.must(f.send(p, "after"))
	f.must(f.commit(p, "after"))
	f.holds(f.data, "in flight", "after")
	f.holds(f.marks, "after")
}

func TestCommitThatLandsAfterItsRetryDoesNotCommitTheNextTransaction(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	late := proxy.Strand(harness.Kind(kmsg.EndTxn))
	f.must(f.commit(p, "first"))
	f.begin(p, "unfinished")
	late.Await()
	late.Release()
	f.must(p.Renew(f.ctx))
	f.must(f.commit(p, "last"))
	f.holds(f.marks, "first", "last")
}

func TestBatchThatLandsAfterItsTransactionDoesNotJoinTheNext(t *testing.T) {
	f := newFixture(t)
	p, proxy := f.openBehindProxy()
	late := proxy.Strand(harness.Produce(f.marks.Name))
	f.must(f.commit(p, "first"))
	next := f.begin(p, "second")
	late.Await()
	late.Release()
	f.must(next.Commit(f.ctx))
	f.holds(f.marks, "first", "second")
}
