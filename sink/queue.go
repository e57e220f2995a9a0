package sink

import (
	"fmt"
	"slices"
)

type destination struct {
	topic     string
	partition int
}

// A partitionQueue is the batches that a record set still has to write to one partition, in order.
type partitionQueue struct {
	destination
	limit   int // bytes of a batch
	batches []*batch

	// unconfirmed is how many of the first records may have been written by an attempt that failed.
	unconfirmed int
	// stalled is the partition's refusal of the epoch or the sequence.
	stalled error

	// originals are the forms in which the first records were sent before they
	// were split, the largest first. A broker knows a duplicate only in the form
	// in which it wrote it, so each is kept until a part has been acknowledged.
	originals []*batch
	// restored says that the first batch is one of those again, and must stay whole.
	restored bool
}

// acknowledge removes the first batch, and returns its number of records.
func (q *partitionQueue) acknowledge() int {
	first := q.batches[0]
	q.batches = q.batches[1:]
	q.unconfirmed = max(0, q.unconfirmed-first.count)
	q.forgetOriginals()
	first.release()
	return first.count
}

// splittable reports whether the first batch may be sent in smaller parts.
func (q *partitionQueue) splittable() bool { return q.batches[0].count > 1 && !q.restored }

// split replaces the first batch with its halves.
func (q *partitionQueue) split() {
	first := q.batches[0]
	q.batches = slices.Replace(q.batches, 0, 1, first.halves()...)
	if q.unconfirmed > 0 && !q.restored {
		q.originals = append(q.originals, first)
	} else { // the broker has refused it in this form, or has never seen it
		first.release()
	}
	q.restored = false
}

// restore undoes the last split of records that may have been written, and reports whether there was one.
func (q *partitionQueue) restore() bool {
	if len(q.originals) == 0 {
		return false
	}
	original := q.originals[len(q.originals)-1]
	q.originals = q.originals[:len(q.originals)-1]
	parts := 0
	for records := 0; records < original.count; parts++ {
		records += q.batches[parts].count
		q.batches[parts].release()
	}
	q.batches = slices.Replace(q.batches, 0, parts, original)
	q.restored = true
	return true
}

func (q *partitionQueue) forgetOriginals() {
	for _, original := range q.originals {
		original.release()
	}
	q.originals = nil
	q.restored = false
}

// forgetAttempts readies the queue for another epoch, in which its sequences mean nothing.
func (q *partitionQueue) forgetAttempts() {
	q.unconfirmed = 0
	q.stalled = nil
	q.forgetOriginals()
}

func (q *partitionQueue) discard() {
	for _, batch := range q.batches {
		batch.release()
	}
	q.batches = nil
	q.forgetOriginals()
}

func (q *partitionQueue) stall(cause error) {
	q.stalled = fmt.Errorf("partition %d of topic %q: %w", q.partition, q.topic, cause)
}
