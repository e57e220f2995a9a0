package reconcile

import (
	"context"
	"errors"
	"slices"

	"tailrace/internal/broker"
	"tailrace/internal/format"
)

// Purge finds the dead keys of one partition, a bounded step at a time.
//
// The mark is the partition's end before a snapshot began. By the snapshot's end every
// document has a record at or after the mark, so a key whose latest record is
// before it, and no tombstone, names no document. That needs no query, and so
// holds under any key format, collation or pipeline. A key whose latest record is
// a tombstone that some consumers drop as a duplicate is dead too.
type Purge struct {
	client    *broker.Client
	topic     string
	partition int
	mark      int64
	only      map[string]bool // when not nil, no other keys

	latest     *fold // the offset of each key's latest record, unless that removes it
	duplicates Duplicates
	listEnd    int64 // no dead key's latest record is at or after this offset
	folded     int64 // latest knows the records before this offset
	listed     int64 // the dead keys before this offset have been returned; -1 until latest has caught up
}

// NewPurge prepares to search a partition within a budget of memory.
func NewPurge(client *broker.Client, topic string, partition int, mark int64, only [][]byte, budget int64) *Purge {
	p := &Purge{client: client, topic: topic, partition: partition, mark: mark, listEnd: mark, latest: newFold(budget), listed: -1}
	if only != nil {
		p.only = map[string]bool{}
		for _, key := range only {
			p.only[string(key)] = true
		}
	}
	return p
}

// Step returns more dead keys. The caller must have had all of its records
// acknowledged, and must send no other before these keys' tombstones: a key
// that was inserted again is then seen here, and stays. After an error the
// purge must be begun again.
func (p *Purge) Step(ctx context.Context) (dead [][]byte, done bool, err error) {
	spans, err := p.client.Spans(ctx, p.topic)
	if err != nil {
		return nil, false, err
	}
	if p.partition >= len(spans) || spans[p.partition].End < p.mark { // the topic was made anew, and the mark says nothing of it
		return nil, true, nil
	}
	end := spans[p.partition].End
	// Twice what the stream can add between steps, so that this catches up.
	p.folded, err = p.scan(ctx, p.folded, end, 16<<20, p.fold)
	if err != nil || p.folded < end {
		return nil, false, err
	}
	if p.listed < 0 {
		p.listed = p.mark
		for offset := range p.latest.numbers {
			p.listed = min(p.listed, offset)
		}
	}
	p.listed, err = p.scan(ctx, p.listed, p.listEnd, 4<<20, func(record *broker.Record) {
		if offset, live := p.latest.get(record.Key); live && offset == record.Offset && (offset < p.mark || deletes(record)) {
			dead = append(dead, slices.Clone(record.Key))
		}
	})
	if err != nil || p.listed < p.listEnd {
		return dead, false, err
	}
	p.folded = 0
	p.duplicates = Duplicates{}
	p.listed = -1
	return dead, !p.latest.nextSlice(), nil
}

func (p *Purge) fold(record *broker.Record) {
	var namespace, position []byte
	for _, header := range record.Headers {
		switch header.Key {
		case format.HeaderNamespace:
			namespace = header.Value
		case format.HeaderPosition:
			position = header.Value
		}
	}
	switch {
	case p.duplicates.Removes(namespace, position, deletes(record)):
		p.latest.remove(record.Key)
	case p.only == nil || p.only[string(record.Key)]:
		p.latest.put(record.Key, record.Offset)
		if deletes(record) {
			p.listEnd = max(p.listEnd, record.Offset+1)
		}
	}
}

var errEnough = errors.New("enough for one step")

// scan visits about so many bytes of records, and returns the offset to go on from.
func (p *Purge) scan(ctx context.Context, from, to int64, bytes int, visit func(*broker.Record)) (next int64, err error) {
	next = from
	err = p.client.Scan(ctx, p.topic, p.partition, from, to, func(record *broker.Record) error {
		if bytes < 0 {
			return errEnough
		}
		if record.Key != nil {
			visit(record)
		}
		bytes, next = bytes-len(record.Key)-len(record.Value)-64, record.Offset+1
		return nil
	})
	switch {
	case err == nil:
		return max(from, to), nil
	case errors.Is(err, errEnough):
		return next, nil
	}
	return next, err
}
