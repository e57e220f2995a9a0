package reconcile

import (
	"encoding/binary"
	"slices"

	"tailrace/sink"
)

// What a comparison holds for a key is one of these, or the digest of a value
// that no document has claimed.
const (
	missing int64 = iota
	stale
	digestBit // set in every digest
)

// suspect is a key on which the two sides differed.
type suspect struct {
	partition int
	key, id   []byte // id is {_id: …}, or nil if no document has the key
}

func (s suspect) size() int { return len(s.key) + len(s.id) + 96 }

// comparison finds the differences in one slice of the hash space. It is given
// the topic's records, then the documents, then the keys of later records.
// Each partition is folded alone, since only there do records have an order.
type comparison struct {
	keys       *fold
	partitions int // those that documents are spread over

	// named has the missing and stale keys that fit in nameBytes. The fold counts all.
	named      []suspect
	namedBytes int
	nameBytes  int
	scratch    []byte
}

func newComparison(partitions int, budget int64) *comparison {
	return &comparison{keys: newFold(budget), partitions: partitions, nameBytes: int(budget / 16)}
}

// placed returns a key's name in the fold, valid until the next call.
func (c *comparison) placed(partition int, key []byte) []byte {
	c.scratch = append(binary.BigEndian.AppendUint32(c.scratch[:0], uint32(partition)), key...)
	return c.scratch
}

func (c *comparison) record(partition int, key []byte, digest int64) {
	c.keys.put(c.placed(partition, key), digest)
}

// forget takes a tombstone or, after the documents, any record: a key with a
// record that late was in flight.
func (c *comparison) forget(partition int, key []byte) { c.keys.remove(c.placed(partition, key)) }

// forgetSuspect is forget while there are documents to come, which must still find their records.
func (c *comparison) forgetSuspect(partition int, key []byte) {
	if held, found := c.held(partition, key); found && held < digestBit {
		c.forget(partition, key)
	}
}

func (c *comparison) held(partition int, key []byte) (int64, bool) {
	return c.keys.get(c.placed(partition, key))
}

// document takes the key of a document, where that belongs, and the digests that its record may have.
func (c *comparison) document(partition int, key []byte, id func() []byte, digests ...int64) {
	placed := c.placed(partition, key)
	if _, inside := c.keys.hash(placed); !inside {
		return
	}
	switch held, found := c.keys.get(placed); {
	case found && slices.Contains(digests, held):
		c.keys.remove(placed)
		return
	case found:
		c.keys.put(placed, stale)
	default:
		c.keys.put(placed, missing)
	}
	if !c.crowded() {
		named := suspect{partition, slices.Clone(key), id()}
		c.named = append(c.named, named)
		c.namedBytes += named.size()
	}
}

func (c *comparison) crowded() bool { return c.namedBytes > c.nameBytes }

// prune drops the names of keys that are suspect no longer, or have left the slice.
func (c *comparison) prune() {
	c.named = slices.DeleteFunc(c.named, func(s suspect) bool {
		_, found := c.held(s.partition, s.key)
		if !found {
			c.namedBytes -= s.size()
		}
		return !found
	})
}

func (c *comparison) equal() bool { return c.keys.count == 0 }

// conclude adds the slice's differences to a report, and returns how many
// extra keys there are for nameExtra to name.
func (c *comparison) conclude(report *Report) (extra int64) {
	for held := range c.keys.numbers {
		report.kind(held).Count++
		if held >= digestBit {
			extra++
		}
	}
	for _, named := range c.named {
		if held, found := c.held(named.partition, named.key); found {
			report.name(report.kind(held), named)
		}
	}
	return extra
}

// nameExtra takes a record's key again, and reports whether it is extra and was not yet named.
func (c *comparison) nameExtra(partition int, key []byte, report *Report) bool {
	if held, found := c.held(partition, key); !found || held < digestBit {
		return false
	}
	c.forget(partition, key)
	report.name(&report.Extra, suspect{partition: partition, key: slices.Clone(key)})
	// A repair by key would also tombstone the key where it belongs.
	report.strayed = report.strayed || partition != sink.Partition(key, c.partitions)
	return true
}

func (c *comparison) nextSlice() bool {
	c.named = nil
	c.namedBytes = 0
	return c.keys.nextSlice()
}
