package capture

import (
	"cmp"
	"fmt"
	"time"

	"tailrace/connector/progress"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// writer appends records to the queue. Each set that it flushes carries the
// tracker's checkpoint, where that covers the set exactly.
type writer struct {
	queue   *publish.Queue
	tracker *progress.Tracker
	span    span

	output format.Output // where encoders build records
	read   time.Time     // when what is being encoded came from MongoDB
	busy   bool          // more records will follow at once
	rows   uint64        // how many positions have been made up in this session

	accepting map[string]bool // the topics that took the last record which went alone
}

// reserve opens a record set that can take the records of an event of so many bytes.
func (w *writer) reserve(event int) error {
	if w.queue.HasRoom(event) {
		return nil
	}
	if err := w.flushOpen(); err != nil {
		return err
	}
	return w.queue.Open(event, w.read)
}

// add appends a record of an event or a row, for which reserve has been called.
func (w *writer) add(to *publish.Route, record *format.Record) error {
	if !w.queue.IsOpen() { // the record before it went alone
		if err := w.reserve(len(record.Value)); err != nil {
			return err
		}
	}
	w.queue.Add(to, record)
	w.tracker.Begin()
	return nil
}

// addTombstone appends a tombstone to the partition in which its key was found.
func (w *writer) addTombstone(to *publish.Route, partition int, record *format.Record) error {
	if err := w.reserve(len(record.Key)); err != nil {
		return err
	}
	w.queue.AddAt(to, partition, record)
	w.tracker.Begin()
	return nil
}

// addShared appends a record for a topic that belongs to no collection. Only one
// that has a place in the stream holds the checkpoint back.
//
// No collection can be held back for a refusal there, so one that came with other
// records would have them all sent again. The session's first record for the topic
// therefore goes alone, as does one that may be too large.
func (w *writer) addShared(to *publish.Route, record *format.Record, inStream bool) error {
	if w.accepting[to.Topic.Name] && w.queue.Fits(to, record) {
		if err := w.append(to, record); err != nil {
			return err
		}
	} else if refusal, err := w.tryAlone(to, record); refusal != nil || err != nil {
		return cmp.Or(err, fmt.Errorf("write to %s: %w", to.Topic.Name, refusal))
	}
	if inStream {
		w.tracker.Begin()
	} else {
		w.tracker.Hurry()
	}
	return nil
}

// sendAlone is add for a record that may be refused. A large one may fit once it is compressed.
func (w *writer) sendAlone(to *publish.Route, record *format.Record) (refusal, err error) {
	refusal, err = w.tryAlone(to, record)
	if refusal == nil {
		w.tracker.Begin()
	}
	return refusal, err
}

// tryAlone sends a record, and nothing after it before the answer, so that a refusal costs no replay.
func (w *writer) tryAlone(to *publish.Route, record *format.Record) (refusal, err error) {
	if err := w.flush(true); err != nil {
		return nil, err
	}
	if err := w.append(to, record); err != nil {
		return nil, err
	}
	refusal, err = w.queue.SendAlone()
	if w.accepting == nil {
		w.accepting = map[string]bool{}
	}
	w.accepting[to.Topic.Name] = refusal == nil
	return refusal, err
}

func (w *writer) append(to *publish.Route, record *format.Record) error {
	if err := w.reserve(len(record.Value)); err != nil {
		return err
	}
	w.queue.Add(to, record)
	return nil
}

func (w *writer) flush(more bool) error { return w.queue.Flush(w.checkpoint(), more) }

// checkpoint returns the one that may follow the records so far, or nil.
func (w *writer) checkpoint() *progress.Checkpoint {
	if w.span.holds() {
		w.span.flushed = true
		return nil
	}
	return w.tracker.Checkpoint()
}

// endSpan lets checkpoints through again. If one was left out it follows at once,
// or a busy stream of transactions might never have a record set end between two.
func (w *writer) endSpan() error {
	flushed := w.span.end()
	if !flushed {
		return nil
	}
	return w.flush(true)
}

// close flushes what is left, with the run's last checkpoint if there can be one.
func (w *writer) close() {
	if w.span.holds() {
		w.queue.Close(nil)
	} else {
		w.queue.Close(w.tracker.Stop())
	}
}

// flushOpen flushes if a record set is open.
func (w *writer) flushOpen() error {
	if !w.queue.IsOpen() {
		return nil
	}
	return w.flush(true)
}

// flushIfIdle sends what has gathered unless the publisher is busy. Nothing
// lingers, yet a busy stream makes large record sets. In a backlog, one with small batches waits for more.
func (w *writer) flushIfIdle() error {
	if w.busy && w.queue.IsThin() {
		return nil
	}
	if (w.tracker.Changed() || w.queue.IsOpen()) && w.queue.IsIdle() {
		return w.flush(w.busy)
	}
	return nil
}

// flushAndWait returns once every record so far is acknowledged.
func (w *writer) flushAndWait() error { return w.queue.FlushAndWait(w.tracker.Checkpoint()) }

// commit returns once the checkpoint is stored. It is for use between events.
func (w *writer) commit() error {
	w.tracker.Hurry()
	return w.flushAndWait()
}

// rowPositions returns a source of positions above every event up to the settled
// time and every earlier row, and below every later event. Each is valid until the next.
func (w *writer) rowPositions() func() []byte {
	const digits = "0123456789ABCDEF"
	position := fmt.Appendf(nil, "%s%08X%012X", change.After(w.tracker.Settled()), w.tracker.Worker().Run, 0)
	return func() []byte {
		w.rows++
		for i := range 12 {
			position[len(position)-1-i] = digits[w.rows>>(4*i)&15]
		}
		return position
	}
}
