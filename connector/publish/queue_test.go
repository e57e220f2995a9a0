package publish

import (
	"testing"
	"time"

	"tailrace/connector/progress"
	"tailrace/internal/budget"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/sink"
)

// recordSets is a Producer of real record sets that can do nothing else.
type recordSets struct{ Producer }

func (recordSets) NewRecordSet() RecordSet { return unsealed{sink.NewRecordSet()} }

type unsealed struct{ *sink.RecordSet }

func (unsealed) Seal() {}

func TestRecordSetGrowsOnlyForADistantBrokerOrManyPartitionsAndWithinItsBudget(t *testing.T) {
	const mebibyte, event = 1 << 20, 64 << 10
	for name, c := range map[string]struct {
		roundTrip  time.Duration
		pending    int32
		taken      int64 // by other workers
		want       int   // MiB
		partitions int
	}{
		"near":                  {time.Millisecond, 2, 0, 2, 4},
		"near, many partitions": {time.Millisecond, 0, 0, 8, 400},
		"far":                   {3 * farAway, 2, 0, 8, 4},
		"far, and none wait":    {3 * farAway, 1, 0, 2, 4},
		"far, and crowded":      {3 * farAway, 2, 24 * mebibyte, 4, 4},
	} {
		buffer := budget.New(64 * mebibyte)
		queue := NewQueue(t.Context(), recordSets{}, buffer)
		queue.noteRoundTrip(c.roundTrip)
		queue.noteRoundTrip(time.Second)
		queue.pending.Store(c.pending)
		if !buffer.Try(c.taken) || queue.Open(event, time.Now()) != nil {
			t.Fatal("no budget")
		}
		route := &Route{Topic: &sink.Topic{Name: "t", MaxBytes: mebibyte}, Partitions: c.partitions, Namespace: change.Namespace{Database: "db"}}
		for queue.HasRoom(event) {
			queue.Add(route, &format.Record{Value: make([]byte, event), Place: format.First})
		}
		if size := queue.open.records.Size(); size/mebibyte != c.want-1 || 2*int64(size) > buffer.Used()-c.taken {
			t.Errorf("%s: a record set of %d bytes under a share of %d, want nearly %d MiB", name, size, buffer.Used()-c.taken, c.want)
		}
		queue.Close(nil)
		queue.Discard()
		if buffer.Used() != c.taken {
			t.Errorf("%s: %d bytes were not given back", name, buffer.Used()-c.taken)
		}
	}
}

func TestQuietTransactionCommitsAtOnceAndABusyOneFills(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		began time.Time
		last  pendingSend
		want  bool
	}{
		"a lone write":         {now, pendingSend{checkpoint: &progress.Checkpoint{}}, true},
		"a backlog":            {now, pendingSend{checkpoint: &progress.Checkpoint{}, more: true}, false},
		"a backlog, for long":  {now.Add(-2 * longestFill), pendingSend{checkpoint: &progress.Checkpoint{}, more: true}, true},
		"inside an event":      {now.Add(-2 * longestFill), pendingSend{}, false},
		"an idle position":     {time.Time{}, pendingSend{checkpoint: &progress.Checkpoint{}}, false},
		"an operator's answer": {time.Time{}, pendingSend{checkpoint: &progress.Checkpoint{Urgent: true}}, true},
	} {
		if got := (&openTransaction{began: c.began}).endsWith(&c.last, now); got != c.want {
			t.Errorf("%s: commits at once is %t", name, got)
		}
	}
}
