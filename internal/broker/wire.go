package broker

import (
	"encoding/binary"
	"errors"
	"math"
)

var errMalformed = errors.New("the broker's reply is malformed")

// wire reads Kafka's primitive types without copying. After the first read past
// its end it is broken, and yields only zeros.
type wire struct {
	rest   []byte
	broken bool
}

func (w *wire) fail() {
	w.rest = nil
	w.broken = true
}

// take returns nil for a negative length, which is Kafka's null.
func (w *wire) take(n int64) []byte {
	if n < 0 {
		return nil
	}
	if n > int64(len(w.rest)) {
		w.fail()
		return nil
	}
	taken := w.rest[:n:n]
	w.rest = w.rest[n:]
	return taken
}

// fixed reads a signed big-endian integer of size bytes.
func (w *wire) fixed(size int64) (value int64) {
	for i, b := range w.take(size) {
		value = value<<8 | int64(b)
		if i == 0 {
			value = int64(int8(b))
		}
	}
	return value
}

func (w *wire) varint() int64 {
	value, n := binary.Varint(w.rest)
	if n <= 0 {
		w.fail()
		return 0
	}
	w.rest = w.rest[n:]
	return value
}

// uvarint reads a length of a flexible version, which is one above the real one.
func (w *wire) uvarint() int64 {
	value, n := binary.Uvarint(w.rest)
	if n <= 0 || value > math.MaxInt32 {
		w.fail()
		return 0
	}
	w.rest = w.rest[n:]
	return int64(value)
}

func (w *wire) skipTags() {
	for count := w.uvarint(); count > 0 && !w.broken; count-- {
		w.uvarint()
		w.take(w.uvarint())
	}
}

func (w *wire) int32() int32 { return int32(w.fixed(4)) }

func (w *wire) compactString() string { return string(w.take(w.uvarint() - 1)) }

// compactArray reads an array's length, and yields once for each element.
func (w *wire) compactArray(yield func() bool) {
	for left := w.uvarint() - 1; left > 0 && !w.broken; left-- {
		if !yield() {
			return
		}
	}
}
