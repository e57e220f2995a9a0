package publish

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/internal/change"
)

func eventAt(number int) change.Position {
	return change.At(bson.Timestamp{T: uint32(number)}) + "2B04"
}

// Collections start at different positions, and sessions end at any event, with
// or without a refusal of the last record set. What is then stored must always
// resume each collection just after its last acknowledged event.
func TestAcknowledgedStateResumesEachCollectionExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const events, sessions = 30, 5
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

		for session := range sessions {
			tracker := progress.New("w", state.Workers["w"])
			acknowledged := newAcknowledged("w", state, func(checkpoint.Activity) checkpoint.Report { return checkpoint.Report{} })
			for _, name := range names {
				tracker.Restore(name, &plan.Profile{}, state.Collections[name], false)
			}
			collections := tracker.Collections()
			start, _ := tracker.Start()
			tracker.Reopened(start)
			unsent := map[int][]int{}
			for number := int(start.Time().T) + 1; number <= events; number++ {
				position := []byte(eventAt(number))
				if tracker.IsNew(collections[owners[number]], position) {
					unsent[owners[number]] = append(unsent[owners[number]], number)
				}
				tracker.End(position, nil)
				step := rapid.SampledFrom([]string{"go on", "go on", "send", "send", "refuse", "crash"}).Draw(t, "step")
				if session == sessions-1 {
					step = "send"
				}
				var refused Refusals
				if step == "refuse" {
					refused = Refusals{names[0]: errors.New("refused")}
					delete(unsent, 0)
				}
				if step == "send" || step == "refuse" {
					for owner, numbers := range unsent {
						got[owner] = append(got[owner], numbers...)
					}
					clear(unsent)
					acknowledged.advance(&pendingSend{checkpoint: tracker.Checkpoint()}, refused)
				}
				if step == "refuse" || step == "crash" {
					break
				}
			}
			state.Apply(acknowledged.take())
		}
		for i := range names {
			if !slices.Equal(got[i], want[i]) {
				t.Fatalf("collection %d had %v, want %v", i, got[i], want[i])
			}
		}
	})
}
