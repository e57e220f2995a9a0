package connector

import (
	"testing"
	"time"

	"tailrace/internal/budget"
	"tailrace/sink"
)

func TestParcelGrowsNearTheBrokerOrPastItsBudget(t *testing.T) {
	const mebibyte, event = 1 << 20, 64 << 10
	for name, c := range map[string]struct {
		roundTrip time.Duration
		pending   int32
		taken     int64 // by other workers
		want      int   // MiB
	}{
		"near":               {time.Millisecond, 2, 0, 2},
		"far":                {3 * farAway, 2, 0, 8},
		"far, and none wait": {3 * farAway, 1, 0, 2},
		"far, and crowded":   {3 * farAway, 2, 24 * mebibyte, 4},
	} {
		buffer := budget.New(64 * mebibyte)
		out := newOutbox(t.Context(), buffer)
		out.noteSend(c.roundTrip)
		out.noteSend(time.Second)
		out.pending.Store(c.pending)
		if !buffer.Try(c.taken) || out.reserve(event, time.Now()) != nil {
			t.Fatal("no budget")
		}
		for out.hasRoom(event) {
			out.open.parcel.Add(&sink.Topic{Name: "t", MaxBytes: mebibyte}, 0, nil, make([]byte, event), nil)
		}
		if size := out.open.parcel.Size(); size/mebibyte != c.want-1 || 2*int64(size) > buffer.Used()-c.taken {
			t.Errorf("%s: a parcel of %d bytes under a share of %d, want nearly %d MiB", name, size, buffer.Used()-c.taken, c.want)
		}
		if err := out.send(nil, false, nil); err != nil {
			t.Fatal(err)
		}
		if out.release(<-out.queue); buffer.Used() != c.taken {
			t.Errorf("%s: %d bytes were not given back", name, buffer.Used()-c.taken)
		}
	}
}
