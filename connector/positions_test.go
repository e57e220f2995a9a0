package connector

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"tailrace/checkpoint"
	"tailrace/internal/budget"
	"tailrace/internal/change"
)

func eventAt(number int) change.Position {
	return change.At(bson.Timestamp{T: uint32(number)}) + "2B04"
}

// Collections start at different positions, and sessions end at any event, with
// or without a refusal of the last delivery. What the ledger holds must always
// resume each collection just after its last acknowledged event.
func TestTheLedgerResumesEachCollectionExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const events = 30
		owners := rapid.SliceOfN(rapid.IntRange(0, 2), events+1, events+1).Draw(t, "owners")
		state := checkpoint.NewState()
		state.Workers["w"] = checkpoint.Worker{Position: eventAt(rapid.IntRange(1, 10).Draw(t, "worker"))}
		names := make([]change.Namespace, 3)
		want, got := map[int][]int{}, map[int][]int{}
		for i := range names {
			names[i] = change.Namespace{Database: "d", Collection: fmt.Sprint(i)}
			own := rapid.SampledFrom([]change.Position{"", eventAt(2), eventAt(15)}).Draw(t, "own")
			state.Collections[names[i]] = checkpoint.Collection{Worker: "w", Position: own}
			for number, owner := range owners {
				if owner == i && eventAt(number) > state.Position(names[i]) {
					want[i] = append(want[i], number)
				}
			}
		}

		for sessions := range 5 {
			w := &worker{Connector: &Connector{budget: budget.New(1)}, unit: &Unit{Name: "w"}}
			s, book := w.newSession(t.Context(), state), newLedger("w", state)
			for _, name := range names {
				c := &collection{namespace: name, record: state.Collections[name]}
				if s.collections[name] = c; c.record.Position != "" {
					s.apart[c] = true
				}
			}
			start, _ := s.oldestPosition()
			s.at = start
			parcel := map[int][]int{}
			for number := int(start.Time().T) + 1; number <= events; number++ {
				event := &change.Event{Position: []byte(eventAt(number))}
				if s.isNew(s.collections[names[owners[number]]], event) {
					parcel[owners[number]] = append(parcel[owners[number]], number)
				}
				s.last = event.Position
				step := rapid.SampledFrom([]string{"go on", "go on", "send", "send", "refuse", "crash"}).Draw(t, "step")
				if sessions == 4 {
					step = "send"
				}
				var refused refusedCollections
				if step == "refuse" {
					refused = refusedCollections{names[0]: errors.New("refused")}
					delete(parcel, 0)
				}
				if step == "send" || step == "refuse" {
					for owner, numbers := range parcel {
						got[owner] = append(got[owner], numbers...)
					}
					clear(parcel)
					book.advance(s.progress(), refused)
				}
				if step == "refuse" || step == "crash" {
					break
				}
			}
			state.Apply(book.take())
		}
		for i := range names {
			if !slices.Equal(got[i], want[i]) {
				t.Fatalf("collection %d had %v, want %v", i, got[i], want[i])
			}
		}
	})
}
