package capture_test

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector"
	"tailrace/connector/preview"
	"tailrace/internal/change"
	"tailrace/internal/simulation"
	"tailrace/internal/source"
)

// backlog is a source whose stream has some full batches of inserts ready.
type backlog struct {
	connector.Source
	batches, events int
}

func (b backlog) Watch(_ context.Context, _ source.Spec, after change.Position, _ source.Observer) <-chan source.Batch {
	ready := make(chan source.Batch, b.batches)
	at := after.Time()
	for range b.batches {
		batch := source.Batch{Full: true}
		for id := range int32(b.events) {
			at.I++
			batch.Position = change.At(at) + change.Position("2B042C0100296E5A1004"+strings.Repeat("A", 32)+"04")
			batch.Events = append(batch.Events, bsoncore.NewDocumentBuilder().
				StartDocument("_id").AppendString("_data", string(batch.Position)).FinishDocument().
				AppendString("operationType", "insert").
				StartDocument("fullDocument").AppendInt32("_id", id).AppendString("status", "placed").FinishDocument().
				StartDocument("ns").AppendString("db", "db").AppendString("coll", "orders").FinishDocument().
				StartDocument("documentKey").AppendInt32("_id", id).FinishDocument().Build())
		}
		ready <- batch
	}
	return ready
}

func TestEventLoopAllocatesNothingForAnEvent(t *testing.T) {
	const batches, events = 6, 4000
	for _, format := range []string{"FORMAT=event", "FORMAT=document"} {
		synctest.Test(t, func(t *testing.T) {
			s := simulation.New(t, 1)
			from := func(comment string) connector.Source { return backlog{s.Source()(comment), batches, events} }
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var before, after runtime.MemStats
			shown := 0
			err := preview.Run(ctx, simulation.Settings(t, "WATCH=db.orders", "SNAPSHOT=never", format), from, slog.New(slog.DiscardHandler), func(preview.Record) {
				shown++
				switch shown {
				case events: // the buffers have grown
					runtime.ReadMemStats(&before)
				case batches * events:
					runtime.ReadMemStats(&after)
					stop()
				}
			})
			// What is allocated for each batch and each checkpoint is far below one for each event.
			if allocations := after.Mallocs - before.Mallocs; err != nil || allocations > batches*events/20 {
				t.Errorf("%s: %d allocations for %d events, and the error %v", format, allocations, shown-events, err)
			}
		})
	}
}
