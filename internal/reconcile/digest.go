package reconcile

import (
	"hash/maphash"
	"math"
	"strconv"

	"tailrace/internal/broker"
	"tailrace/internal/format"
)

// digester reduces a value to a number, alike whether it was read or encoded.
type digester struct {
	seed maphash.Seed
	skip int // leading bytes that say nothing of the document
}

func newDigester(encoding format.Encoding) digester {
	d := digester{seed: maphash.MakeSeed()}
	if encoding == format.Avro {
		d.skip = 5 // the schema's id, which only registering the schema would tell
	}
	return d
}

func asDigest(hash uint64) int64 { return int64(hash&math.MaxInt64) | digestBit }

func (d digester) value(value, raw []byte) int64 {
	hash := maphash.Bytes(d.seed, value[min(d.skip, len(value)):])
	if raw != nil { // it has what the value could not carry
		hash += 3 * maphash.Bytes(d.seed, raw)
	}
	return asDigest(hash)
}

// reference stands for a value of which the topic holds only the size.
func (d digester) reference(size int) int64 { return asDigest(maphash.Comparable(d.seed, size)) }

func (d digester) read(record *broker.Record) int64 {
	var raw []byte
	for _, header := range record.Headers {
		switch header.Key {
		case format.HeaderRaw:
			raw = header.Value
		case format.HeaderOversize:
			size, _ := strconv.Atoi(string(header.Value))
			return d.reference(size)
		}
	}
	return d.value(record.Value, raw)
}

func (d digester) encoded(record *format.Record) int64 {
	var raw []byte
	for _, header := range record.Headers {
		if header.Key == format.HeaderRaw {
			raw = header.Value
		}
	}
	return d.value(record.Value, raw)
}
