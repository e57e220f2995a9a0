package checkpoint

import (
	"maps"
	"slices"

	"tailrace/internal/broker"
)

const (
	// indexKey has no slash, so it belongs to no connector, and releases that do not know it pass over it.
	indexKey = "index"
	// indexEvery is about how many bytes of records a start has to read behind the latest index.
	indexEvery = 4 << 20
	// recordOverhead is about what a record's batch and its transaction's marker add to it.
	recordOverhead = 150
)

// An index says where the records are that compaction would leave, so that a
// reader need not wait for the broker to do it. It holds no values: one that is
// out of date, or whose records have been compacted since, is still right.
type index struct {
	TopicID string  `json:"topicId"` // offsets mean nothing in a copy of the topic
	Before  int64   `json:"before"`  // it covers the log up to this offset
	Gaps    []int64 `json:"gaps"`    // from each record's offset to the next, starting at 0
}

func (x index) offsets() []int64 {
	offsets := make([]int64, len(x.Gaps))
	var offset int64
	for i, gap := range x.Gaps {
		offset += gap
		offsets[i] = offset
	}
	return offsets
}

// An entry is the latest record of a key.
type entry struct {
	offset  int64
	value   []byte
	deleted bool
}

// A compactedLog is the latest record of each key in the checkpoint topic, for all connectors.
type compactedLog struct {
	topicID   string
	entries   map[string]*entry
	complete  bool  // it has been read once
	next      int64 // every committed record before this offset has been taken into account
	unindexed int   // bytes that were read since an index was last seen or made
}

func newCompactedLog(topicID string) *compactedLog {
	return &compactedLog{topicID: topicID, entries: map[string]*entry{}}
}

// put takes records in any order.
func (l *compactedLog) put(record *broker.Record) {
	l.unindexed += len(record.Value) + recordOverhead
	latest := l.entries[string(record.Key)]
	if latest == nil {
		latest = &entry{}
		l.entries[string(record.Key)] = latest
	} else if latest.offset > record.Offset {
		return
	}
	latest.offset = record.Offset
	latest.value = append(latest.value[:0], record.Value...)
	latest.deleted = record.Value == nil
}

func (l *compactedLog) merge(other *compactedLog) {
	l.unindexed += other.unindexed
	for key, theirs := range other.entries {
		if ours := l.entries[key]; ours == nil || ours.offset < theirs.offset {
			l.entries[key] = theirs
		}
	}
}

// completeTo notes that all records before an offset have been put, so that no older one can follow a tombstone.
func (l *compactedLog) completeTo(next int64) {
	l.complete = true
	l.next = next
	maps.DeleteFunc(l.entries, func(_ string, e *entry) bool { return e.deleted })
}

// append takes the next record of a complete log, and reports whether it was new.
func (l *compactedLog) append(record *broker.Record) bool {
	if record.Offset < l.next {
		return false
	}
	l.next = record.Offset + 1
	l.put(record)
	if record.Value == nil {
		delete(l.entries, string(record.Key))
	}
	if string(record.Key) == indexKey {
		l.unindexed = 0
	}
	return true
}

// value returns nil for a key that has no record.
func (l *compactedLog) value(key string) []byte {
	found := l.entries[key]
	if found == nil || found.deleted {
		return nil
	}
	return append([]byte{}, found.value...)
}

// latestIndex returns the index among the records, unless it does not fit this log.
func (l *compactedLog) latestIndex() (index, bool) {
	x, err := unmarshal[index](l.value(indexKey))
	if err != nil || x.TopicID == "" || x.TopicID != l.topicID || x.Before > l.entries[indexKey].offset {
		return index{}, false
	}
	return x, !slices.ContainsFunc(x.Gaps, func(gap int64) bool { return gap < 0 })
}

// indexIfDue returns the value of a new index record, or nil if none is needed yet.
func (l *compactedLog) indexIfDue() []byte {
	if l.unindexed < indexEvery || l.topicID == "" {
		return nil
	}
	l.unindexed = 0
	var offsets []int64
	for key, e := range l.entries {
		if key != indexKey {
			offsets = append(offsets, e.offset)
		}
	}
	slices.Sort(offsets)
	x := index{TopicID: l.topicID, Before: l.next}
	var previous int64
	for _, offset := range offsets {
		x.Gaps = append(x.Gaps, offset-previous)
		previous = offset
	}
	return marshal(&x)
}
