package sink

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"time"

	"github.com/segmentio/kafka-go/protocol"

	"tailrace/internal/broker"
)

const (
	headerSize   = 61                         // of a record batch of format 2
	prefixSize   = 4                          // the length that a request puts before it
	recordsStart = prefixSize + headerSize    // in a batch's buffers
	checksumAt   = prefixSize + 8 + 4 + 4 + 1 // after offset, length, leader epoch and format
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A batch is records in Kafka's format 2, after room for their header. All have
// the batch's timestamp, so a batch is compressed once however often it is stamped.
type batch struct {
	plain      *buffer
	packed     *buffer // nil until pack; plain itself when not compressed
	attributes protocol.Attributes
	count      int
}

func newBatch(room int) *batch { return &batch{plain: newBatchBuffer(room)} }

func newBatchBuffer(room int) *buffer {
	b := newBuffer(recordsStart + room)
	b.bytes = b.bytes[:recordsStart]
	return b
}

// size is what max.message.bytes would count without compression.
func (b *batch) size() int { return len(b.plain.bytes) - prefixSize }

// payloadSize is the bytes of a record from its key's length on.
func payloadSize(key, value []byte, headers []broker.Header) int {
	size := fieldSize(len(key)) + fieldSize(len(value)) + varintSize(len(headers))
	for _, header := range headers {
		size += fieldSize(len(header.Key)) + fieldSize(len(header.Value))
	}
	return size
}

func recordSize(index, payload int) int { return fieldSize(2 + varintSize(index) + payload) }
func fieldSize(length int) int          { return varintSize(length) + length }

// varintSize is for a number that is not negative; -1, for null, is as long as 0.
func varintSize(n int) int { return (bits.Len(uint(n)<<1|1) + 6) / 7 }

// begin appends a record's fields before its payload, and makes room for that.
func (b *batch) begin(payload int) []byte {
	b.plain.reserve(recordSize(b.count, payload))
	bytes := binary.AppendVarint(b.plain.bytes, int64(2+varintSize(b.count)+payload))
	bytes = append(bytes, 0, 0) // attributes and timestamp delta
	bytes = binary.AppendVarint(bytes, int64(b.count))
	b.count++
	return bytes
}

func (b *batch) add(payload int, key, value []byte, headers []broker.Header) {
	bytes := appendField(appendField(b.begin(payload), key), value)
	bytes = binary.AppendVarint(bytes, int64(len(headers)))
	for _, header := range headers {
		bytes = append(binary.AppendVarint(bytes, int64(len(header.Key))), header.Key...)
		bytes = appendField(bytes, header.Value)
	}
	b.plain.bytes = bytes
}

func appendField(bytes, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(bytes, -1)
	}
	return append(binary.AppendVarint(bytes, int64(len(field))), field...)
}

// halves returns copies of the two halves of a batch of several records.
func (b *batch) halves() []*batch {
	halves := []*batch{newBatch(b.size() / 2), newBatch(b.size() / 2)}
	records := b.plain.bytes[recordsStart:]
	for index := range b.count {
		length, n := binary.Varint(records)
		payload := records[n+2+varintSize(index) : n+int(length)]
		records = records[n+int(length):]
		half := halves[2*index/b.count]
		half.plain.bytes = append(half.begin(len(payload)), payload...)
	}
	return halves
}

// pack compresses the records, unless that would take them past a limit which
// they meet as they are. It returns the size that the broker will count.
func (b *batch) pack(with compressor, limit int) int {
	if b.packed == nil && with.compress != nil {
		packed := newBatchBuffer(b.size() / 2)
		err := with.compress(packed, b.plain.bytes[recordsStart:])
		if err == nil && len(packed.bytes)-prefixSize <= max(limit, b.size()) {
			b.packed = packed
			b.attributes = protocol.Attributes(with.code)
		} else {
			packed.release()
		}
	}
	if b.packed == nil {
		b.packed = b.plain
	}
	return b.packedSize()
}

func (b *batch) packedSize() int { return len(b.packed.bytes) - prefixSize }

// stamp writes the header of a packed batch, and returns it as a request carries it.
func (b *batch) stamp(who identity, sequence int32, flags protocol.Attributes, now time.Time) []byte {
	const none, format = 1<<32 - 1, 2
	all, order := b.packed.bytes, binary.BigEndian
	header := order.AppendUint32(all[:0], uint32(len(all)-prefixSize))
	header = order.AppendUint64(header, 0) // base offset
	header = order.AppendUint32(header, uint32(len(all)-len(header)-4))
	header = append(order.AppendUint32(header, none), format) // leader epoch
	header = order.AppendUint32(header, 0)                    // checksum
	header = order.AppendUint16(header, uint16(b.attributes|flags))
	header = order.AppendUint32(header, uint32(b.count-1))
	header = order.AppendUint64(header, uint64(now.UnixMilli()))
	header = order.AppendUint64(header, uint64(now.UnixMilli()))
	header = order.AppendUint64(header, uint64(who.producerID))
	header = order.AppendUint16(header, uint16(who.number))
	header = order.AppendUint32(header, uint32(sequence))
	order.AppendUint32(header, uint32(b.count))
	order.PutUint32(all[checksumAt:], crc32.Checksum(all[checksumAt+4:], castagnoli))
	return all
}

func (b *batch) release() {
	if b.packed != nil && b.packed != b.plain {
		b.packed.release()
	}
	b.plain.release()
	b.plain = nil
	b.packed = nil
}
