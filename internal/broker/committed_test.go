package broker

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAbortFilterHidesExactlyTheAbortedBatches(t *testing.T) {
	type transaction struct {
		abortedTransaction
		aborted bool
		end     int64
	}
	type entry struct {
		of     *transaction
		marker bool
	}
	rapid.Check(t, func(t *rapid.T) {
		var log []entry
		var aborted []*transaction
		open := map[int64]*transaction{}
		for offset := range rapid.Int64Range(1, 60).Draw(t, "length") {
			producer := rapid.Int64Range(0, 2).Draw(t, "producer")
			ends := open[producer] != nil && rapid.Bool().Draw(t, "ends")
			if open[producer] == nil {
				open[producer] = &transaction{abortedTransaction: abortedTransaction{producer, offset}}
			}
			current := open[producer]
			log = append(log, entry{current, ends})
			if ends {
				current.aborted = rapid.Bool().Draw(t, "aborted")
				current.end = offset
				if current.aborted {
					aborted = append(aborted, current)
				}
				delete(open, producer)
			}
		}
		// The broker lists those that end in the fetch or after it, in the order of their markers.
		from := rapid.Int64Range(0, int64(len(log)-1)).Draw(t, "from")
		var listed []abortedTransaction
		for _, each := range slices.DeleteFunc(aborted, func(each *transaction) bool { return each.end < from }) {
			listed = append(listed, each.abortedTransaction)
		}
		filter := newAbortFilter(listed)
		for offset := from; offset < int64(len(log)); offset++ {
			switch e := log[offset]; {
			case e.marker && e.of.aborted:
				filter.passAbortMarker(e.of.producer, offset)
			case e.marker, rapid.Bool().Draw(t, "compacted away"):
			case filter.hides(e.of.producer, offset) != e.of.aborted:
				t.Fatalf("offset %d of %+v is misjudged", offset, *e.of)
			}
		}
	})
}
