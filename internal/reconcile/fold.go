// Package reconcile finds the keys on which a topic and its collection differ.
// It publishes nothing, and its memory is bounded whatever their size.
package reconcile

import (
	"hash/maphash"
	"maps"
	"math"
)

// entryBytes is what a key costs in a fold, with the slack of a growing map.
const entryBytes = 40

// fold keeps one number for each key whose hash lies in a slice of the hash
// space. When more keys arrive than fit, it narrows the slice; what it lets go
// is left to the next slice, and another pass.
type fold struct {
	seed      maphash.Seed
	low, high uint64 // inclusive
	capacity  int
	entries   map[uint64]int64
}

func newFold(budget int64) *fold {
	return &fold{seed: maphash.MakeSeed(), high: math.MaxUint64, capacity: max(int(budget/entryBytes), 16), entries: map[uint64]int64{}}
}

// hash returns a key's hash and whether it lies in the slice.
func (f *fold) hash(key []byte) (uint64, bool) {
	hash := maphash.Bytes(f.seed, key)
	return hash, f.low <= hash && hash <= f.high
}

func (f *fold) put(key []byte, number int64) {
	if hash, inside := f.hash(key); inside {
		f.entries[hash] = number
	}
	if len(f.entries) > f.capacity {
		f.high -= (f.high - f.low) / 4
		maps.DeleteFunc(f.entries, func(hash uint64, _ int64) bool { return hash > f.high })
	}
}

func (f *fold) get(key []byte) (int64, bool) {
	hash, _ := f.hash(key)
	number, found := f.entries[hash]
	return number, found
}

func (f *fold) remove(key []byte) {
	hash, _ := f.hash(key)
	delete(f.entries, hash)
}

// nextSlice empties the fold for the hashes above its slice, if there are any.
func (f *fold) nextSlice() bool {
	if f.high == math.MaxUint64 {
		return false
	}
	f.low, f.high = f.high+1, math.MaxUint64
	clear(f.entries)
	return true
}
