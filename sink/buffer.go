package sink

import (
	"slices"
	"sync"
)

const (
	smallestBuffer = 512
	largestPooled  = 4 << 20 // a rare huge record must not stay in memory
)

// capacities rise by a quarter each, which bounds the waste in a full buffer.
var capacities = func() (sizes []int) {
	for size := smallestBuffer; size <= largestPooled; size += size / 4 {
		sizes = append(sizes, size)
	}
	return sizes
}()

var pools = make([]sync.Pool, len(capacities))

// A buffer is bytes that return to a pool.
type buffer struct{ bytes []byte }

func newBuffer(capacity int) *buffer {
	if class, _ := slices.BinarySearch(capacities, capacity); class < len(pools) {
		if pooled, ok := pools[class].Get().(*buffer); ok {
			return pooled
		}
		capacity = capacities[class]
	}
	return &buffer{make([]byte, 0, capacity)}
}

func (b *buffer) release() {
	if class, exact := slices.BinarySearch(capacities, cap(b.bytes)); exact {
		b.bytes = b.bytes[:0]
		pools[class].Put(b)
	}
}

// reserve makes room for n more bytes.
func (b *buffer) reserve(n int) {
	if n <= cap(b.bytes)-len(b.bytes) {
		return
	}
	larger := newBuffer(max(len(b.bytes)+n, 2*len(b.bytes)))
	smaller := b.bytes
	b.bytes = append(larger.bytes, smaller...)
	larger.bytes = smaller
	larger.release()
}

func (b *buffer) Write(more []byte) (int, error) {
	b.reserve(len(more))
	b.bytes = append(b.bytes, more...)
	return len(more), nil
}
