package capture

import (
	"math/rand/v2"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

// interleaved returns events, ten a second, whose transactions overlap and each last up to 1.5 s.
func interleaved(random *rand.Rand) (events []bsoncore.Document) {
	numbers := make([]int64, 200)
	for start := range 180 {
		for range random.IntN(2) * random.IntN(2) * random.IntN(4) {
			numbers[start+random.IntN(15)] = int64(start + 1)
		}
	}
	for i, number := range numbers {
		token := change.At(bson.Timestamp{T: uint32(100 + i/10), I: uint32(i + 1)}) + "2B04"
		event := bsoncore.NewDocumentBuilder().StartDocument("_id").AppendString("_data", string(token)).FinishDocument()
		if number != 0 {
			event.AppendInt64("txnNumber", number).StartDocument("lsid").AppendBinary("id", bson.TypeBinaryUUID, make([]byte, 16)).FinishDocument()
		}
		events = append(events, event.Build())
	}
	return events
}

// secondBySecond returns the bounds of shards that commit at once.
func secondBySecond() (bounds []commitBound) {
	for second := range uint32(200) {
		bounds = append(bounds, commitBound{bson.Timestamp{T: second}, bson.Timestamp{T: second + 1}})
	}
	return bounds
}

func positionOf(event bsoncore.Document) change.Position {
	return change.Position(event.Lookup("_id", "_data").StringValue())
}

func TestLookaheadNeverDividesATransactionAcrossShardsWithinItsLimit(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		events := interleaved(random)
		limited := seed%2 == 0
		l := &lookahead{shards: &shardCommits{bounds: secondBySecond()}, limit: 1 << 20}
		if limited {
			l.limit = 1000
		}
		var batches []source.Batch
		for chunk := range slices.Chunk(events, 1+random.IntN(20)) {
			position := positionOf(chunk[len(chunk)-1])
			batches = append(batches, source.Batch{Events: chunk, Position: position, Settled: position.Settled()})
		}
		end := change.After(bson.Timestamp{T: 200})
		var passed []bsoncore.Document
		ended := map[string]bool{}
		for _, read := range append(batches, source.Batch{Position: end, Settled: end.Settled()}) {
			batch, boundaries, err := l.next(read)
			if err != nil {
				t.Fatal(err)
			}
			passed = append(passed, batch.Events...)
			if len(passed) < len(events) && positionOf(events[len(passed)]) <= max(batch.Position, change.After(batch.Settled)) {
				t.Fatalf("seed %d: the position passes an event that is held", seed)
			}
			if l.bytes > l.limit {
				t.Fatalf("seed %d: %d bytes are held", seed, l.bytes)
			}
			open := map[string]bool{}
			for _, at := range boundaries {
				if at.transaction != "" && ended[at.transaction] && !limited {
					t.Fatalf("seed %d: transaction %s goes on after its last event", seed, at.transaction)
				}
				ended[at.transaction] = at.last
				open[at.transaction] = true
				if at.last {
					delete(open, at.transaction)
				}
				if at.inside != (len(open) > 0) {
					t.Fatalf("seed %d: %+v with the open transactions %v", seed, at, open)
				}
			}
			if len(open) > 0 {
				t.Fatalf("seed %d: a batch ends inside %v", seed, open)
			}
		}
		if !slices.EqualFunc(passed, events, slices.Equal) {
			t.Fatalf("seed %d: %d of %d events are passed on, or out of order", seed, len(passed), len(events))
		}
	}
}

func TestTransactionWaitsLongerWhereTheShardsMayNotBeAsked(t *testing.T) {
	l := &lookahead{shards: &shardCommits{denied: true}}
	for settled, want := range map[uint32]bool{115: true, 131: false} {
		l.settled = bson.Timestamp{T: settled}
		if got := l.awaited(bson.Timestamp{T: 100}); got != want {
			t.Errorf("at second %d, awaited is %t", settled, got)
		}
	}
}
