package broker

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

// Header is a record's header.
type Header = protocol.Header

// Record is a committed record. A nil Value is a tombstone.
type Record struct {
	Offset     int64
	Time       time.Time
	Key, Value []byte
	Headers    []Header
}

const (
	logAppendTime protocol.Attributes = 1 << 3
	abortMarker                       = "\x00\x00\x00\x00" // a control record's key: version 0, type 0
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A logBatch is a record batch of format 2, its records still compressed.
type logBatch struct {
	first, last         int64 // offsets, which compaction keeps even when their records go
	attributes          protocol.Attributes
	firstTime, lastTime int64
	producer            int64
	count               int64
	records             []byte
}

// nextBatch reports false at the end of a fetch, which may cut a batch short.
func nextBatch(log *wire) (logBatch, bool, error) {
	batch := logBatch{first: log.fixed(8)}
	body := wire{rest: log.take(log.fixed(4))}
	if log.broken {
		return batch, false, nil
	}
	body.take(4) // leader epoch
	if format := body.fixed(1); format != 2 {
		return batch, false, fmt.Errorf("offset %d has message format %d, from before Kafka 0.11", batch.first, format)
	}
	if sum := uint32(body.fixed(4)); sum != crc32.Checksum(body.rest, castagnoli) {
		return batch, false, fmt.Errorf("the batch at offset %d fails its checksum", batch.first)
	}
	batch.attributes = protocol.Attributes(body.fixed(2))
	batch.last = batch.first + body.fixed(4)
	batch.firstTime = body.fixed(8)
	batch.lastTime = body.fixed(8)
	batch.producer = body.fixed(8)
	body.take(2 + 4) // epoch and sequence
	batch.count = body.fixed(4)
	batch.records = body.rest
	if body.broken {
		return batch, false, errMalformed
	}
	return batch, true, nil
}

// A decoder walks fetched batches. kafka-go's own allocates for every record,
// forgets where a batch ends, and passes over a corrupt one without a word.
// The record that it shows is overwritten by the next.
type decoder struct {
	inflated bytes.Buffer
	record   Record
	index    int64 // of record in its batch
}

// errEnough is a visitor's way to end a walk before the record that it was shown.
var errEnough = errors.New("enough records")

// walk visits the committed records at or after from, and returns the offset to fetch next.
func (d *decoder) walk(fetched fetched, from int64, visit func(*Record) error) (next int64, err error) {
	filter, log := newAbortFilter(fetched.aborted), wire{rest: fetched.log}
	for {
		batch, ok, err := nextBatch(&log)
		if !ok {
			return from, err
		}
		switch {
		case batch.attributes.Control():
			err = d.each(batch, func(marker *Record) error {
				if string(marker.Key) == abortMarker {
					filter.passAbortMarker(batch.producer, batch.last)
				}
				return nil
			})
		case batch.attributes.Transactional() && filter.hides(batch.producer, batch.last):
		default:
			err = d.each(batch, func(record *Record) error {
				if record.Offset < from {
					return nil
				}
				return visit(record)
			})
		}
		if errors.Is(err, errEnough) {
			return d.record.Offset, nil
		} else if err != nil {
			return from, err
		}
		from = max(from, batch.last+1)
	}
}

func (d *decoder) each(batch logBatch, visit func(*Record) error) error {
	if batch.count == 0 {
		return nil
	}
	plain, err := d.inflate(batch)
	if err != nil {
		return fmt.Errorf("decompress the batch at offset %d: %w", batch.first, err)
	}
	records := wire{rest: plain}
	for d.index = range batch.count {
		if !d.decode(batch, wire{rest: records.take(records.varint())}) {
			return fmt.Errorf("the batch at offset %d holds a malformed record", batch.first)
		}
		if err := visit(&d.record); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) inflate(batch logBatch) ([]byte, error) {
	compression := batch.attributes.Compression()
	if compression == 0 {
		return batch.records, nil
	}
	if compression.Codec() == nil {
		return nil, fmt.Errorf("unknown codec %d", compression)
	}
	reader := compression.Codec().NewReader(bytes.NewReader(batch.records))
	d.inflated.Reset()
	_, err := d.inflated.ReadFrom(reader)
	return d.inflated.Bytes(), errors.Join(err, reader.Close())
}

func (d *decoder) decode(batch logBatch, fields wire) (ok bool) {
	record := &d.record
	fields.take(1) // attributes
	millis := batch.firstTime + fields.varint()
	if batch.attributes&logAppendTime != 0 {
		millis = batch.lastTime
	}
	record.Time = time.UnixMilli(millis)
	record.Offset = batch.first + fields.varint()
	record.Key = fields.take(fields.varint())
	record.Value = fields.take(fields.varint())
	previous := record.Headers
	record.Headers = record.Headers[:0]
	for i, count := 0, fields.varint(); int64(i) < count && !fields.broken; i++ {
		header := Header{}
		// Neighbours mostly have the same header names, so their strings are shared.
		name := fields.take(fields.varint())
		if i < len(previous) && previous[i].Key == string(name) {
			header.Key = previous[i].Key
		} else {
			header.Key = string(name)
		}
		header.Value = fields.take(fields.varint())
		record.Headers = append(record.Headers, header)
	}
	return !fields.broken
}

// size is the bytes that a clone of the record holds.
func (r *Record) size() int {
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Value)
	}
	return size
}

// clone copies a record's bytes into one allocation.
func (r *Record) clone() Record {
	arena := make([]byte, 0, r.size())
	keep := func(field []byte) []byte {
		if field == nil {
			return nil
		}
		arena = append(arena, field...)
		return arena[len(arena)-len(field) : len(arena) : len(arena)]
	}
	clone := Record{Offset: r.Offset, Time: r.Time, Key: keep(r.Key), Value: keep(r.Value), Headers: slices.Grow([]Header(nil), len(r.Headers))}
	for _, header := range r.Headers {
		clone.Headers = append(clone.Headers, Header{Key: header.Key, Value: keep(header.Value)})
	}
	return clone
}
