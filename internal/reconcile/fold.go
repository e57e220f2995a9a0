// Package reconcile finds the keys on which a topic and its collection differ.
// It publishes nothing, and its memory is bounded whatever their size.
package reconcile

import (
	"hash/maphash"
	"math"
	"math/bits"
)

const (
	slotBytes  = 16
	firstSlots = 1024
)

// fold keeps one number for each key whose hash lies in a slice of the hash
// space. When more keys arrive than fit, it narrows the slice; what it lets go
// is left to the next slice, and another pass.
//
// It is a table with linear probing. A map would hold half as many keys in the
// same memory, and so need twice the passes.
type fold struct {
	seed      maphash.Seed
	low, high uint64 // inclusive
	slots     []slot // at most seven eighths are in use
	mostSlots int
	count     int
}

type slot struct {
	hash   uint64 // 0 if the slot is free
	number int64
}

func newFold(budget int64) *fold {
	most := max(int(budget/slotBytes), 16)
	return &fold{seed: maphash.MakeSeed(), high: math.MaxUint64, slots: make([]slot, min(most, firstSlots)), mostSlots: most}
}

// hash returns a key's hash and whether it lies in the slice.
func (f *fold) hash(key []byte) (uint64, bool) {
	hash := max(maphash.Bytes(f.seed, key), 1)
	return hash, f.low <= hash && hash <= f.high
}

// home goes by the low bits, because a slice has the high ones in common.
func (f *fold) home(hash uint64) int {
	at, _ := bits.Mul64(hash<<32, uint64(len(f.slots)))
	return int(at)
}

func (f *fold) after(at int) int {
	if at++; at == len(f.slots) {
		return 0
	}
	return at
}

// find returns the slot that has a hash, or the free one that would.
func (f *fold) find(hash uint64) int {
	at := f.home(hash)
	for f.slots[at].hash != hash && f.slots[at].hash != 0 {
		at = f.after(at)
	}
	return at
}

func (f *fold) put(key []byte, number int64) {
	hash, inside := f.hash(key)
	if !inside {
		return
	}
	at := f.find(hash)
	if f.slots[at].hash == 0 {
		f.count++
	}
	f.slots[at] = slot{hash, number}
	for f.count > len(f.slots)/8*7 {
		if len(f.slots) < f.mostSlots {
			f.grow()
		} else {
			f.narrow()
		}
	}
}

// grow takes long strides, so that the old table adds little to the new.
func (f *fold) grow() {
	size := f.mostSlots
	for size/4 > len(f.slots) {
		size /= 4
	}
	old := f.slots
	f.slots = make([]slot, size)
	for _, held := range old {
		if held.hash != 0 {
			f.slots[f.find(held.hash)] = held
		}
	}
}

func (f *fold) narrow() {
	f.high -= (f.high - f.low) / 4
	for at := range f.slots {
		for f.slots[at].hash > f.high {
			f.free(at)
		}
	}
}

// free empties a slot, and moves up the entries that a search would then miss.
func (f *fold) free(hole int) {
	distance := func(from, to int) int { return (to - from + len(f.slots)) % len(f.slots) }
	for at := f.after(hole); f.slots[at].hash != 0; at = f.after(at) {
		if distance(f.home(f.slots[at].hash), at) >= distance(hole, at) {
			f.slots[hole], hole = f.slots[at], at
		}
	}
	f.slots[hole] = slot{}
	f.count--
}

func (f *fold) get(key []byte) (int64, bool) {
	hash, _ := f.hash(key)
	held := f.slots[f.find(hash)]
	return held.number, held.hash != 0
}

func (f *fold) remove(key []byte) {
	hash, _ := f.hash(key)
	if at := f.find(hash); f.slots[at].hash != 0 {
		f.free(at)
	}
}

// numbers iterates over the number of each key.
func (f *fold) numbers(yield func(int64) bool) {
	for _, held := range f.slots {
		if held.hash != 0 && !yield(held.number) {
			return
		}
	}
}

// nextSlice empties the fold for the hashes above its slice, if there are any.
func (f *fold) nextSlice() bool {
	if f.high == math.MaxUint64 {
		return false
	}
	f.low = f.high + 1
	f.high = math.MaxUint64
	f.count = 0
	clear(f.slots)
	return true
}
