package broker

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchOf encodes, with franz-go, a batch of first..last of which only kept survived compaction.
func batchOf(first, last int64, kept ...int32) []byte {
	batch := kmsg.RecordBatch{FirstOffset: first, Magic: 2, LastOffsetDelta: int32(last - first), NumRecords: int32(len(kept))}
	for _, delta := range kept {
		record := kmsg.Record{OffsetDelta: delta, Value: []byte("value"), Headers: []kmsg.Header{{Key: "name", Value: []byte("x")}}}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	return sealed(batch.AppendTo(nil))
}

func sealed(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], castagnoli))
	return batch
}

func TestWalkPassesCompactedGapsAndStopsAtACutBatch(t *testing.T) {
	log := slices.Concat(batchOf(0, 9, 0, 4), batchOf(10, 19), batchOf(20, 29, 1), batchOf(30, 30, 0)[:40])
	var offsets []int64
	next, err := new(decoder).walk(fetched{log: log}, 2, func(r *Record) error { offsets = append(offsets, r.Offset); return nil })
	if err != nil || next != 30 || !slices.Equal(offsets, []int64{4, 21}) {
		t.Fatalf("read %v up to %d: %v", offsets, next, err)
	}
}

func TestWalkReportsACorruptBatch(t *testing.T) {
	log := slices.Concat(batchOf(0, 0, 0), batchOf(1, 1, 0))
	log[len(log)-1] ^= 1
	if _, err := new(decoder).walk(fetched{log: log}, 0, func(*Record) error { return nil }); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Fatal(err)
	}
}

func TestWalkAllocatesNothingPerRecord(t *testing.T) {
	var d decoder
	log := batchOf(0, 999, make([]int32, 1000)...)
	allocations := testing.AllocsPerRun(5, func() { _, _ = d.walk(fetched{log: log}, 0, func(*Record) error { return nil }) })
	if allocations > 5 {
		t.Fatalf("%v allocations for 1,000 records", allocations)
	}
}

func FuzzWalkNeverPanicsOrGoesBack(f *testing.F) {
	f.Add(batchOf(0, 9, 0, 4))
	f.Fuzz(func(t *testing.T, batch []byte) {
		_, _ = parseFetch(batch)
		if len(batch) > 21 {
			batch = sealed(slices.Clone(batch))
		}
		if next, _ := new(decoder).walk(fetched{log: batch}, 3, func(*Record) error { return nil }); next < 3 {
			t.Fatalf("went back to %d", next)
		}
	})
}
