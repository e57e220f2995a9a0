package broker

import (
	"cmp"
	"slices"
)

// An abortedTransaction began at firstOffset and lasts until its producer's next abort marker.
type abortedTransaction struct{ producer, firstOffset int64 }

// abortFilter tells which batches of one fetch belong to aborted transactions.
// It must be shown them in the order of the log.
type abortFilter struct {
	ahead    []abortedTransaction // not yet reached, by first offset
	aborting map[int64]bool       // producers inside an aborted transaction
}

func newAbortFilter(aborted []abortedTransaction) abortFilter {
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.firstOffset, b.firstOffset) })
	return abortFilter{ahead: aborted, aborting: map[int64]bool{}}
}

// hides reports whether a transactional batch was aborted.
func (f *abortFilter) hides(producer, lastOffset int64) bool {
	f.reach(lastOffset)
	return f.aborting[producer]
}

// passAbortMarker ends a producer's aborted transaction.
func (f *abortFilter) passAbortMarker(producer, offset int64) {
	f.reach(offset)
	delete(f.aborting, producer)
}

func (f *abortFilter) reach(offset int64) {
	for ; len(f.ahead) > 0 && f.ahead[0].firstOffset <= offset; f.ahead = f.ahead[1:] {
		f.aborting[f.ahead[0].producer] = true
	}
}
