package harness

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Rules say what a topic may hold. The zero value allows replays and nothing else.
type Rules struct {
	NoReplays  bool // every position is above its partition's last
	Copied     bool // a document's history may begin late, as it does after a snapshot
	Partitions int  // that keys are spread over; all the topic's unless set
}

// The usual rules.
var (
	Once        = Rules{NoReplays: true}
	AtLeastOnce = Rules{}
)

// ErrIncomplete marks a fault that later records can fix.
var ErrIncomplete = errors.New("incomplete")

// Check waits until the writer's topic, in the event format, passes Validate, and returns its records.
func (s *Scenario) Check(w *Writer, rules Rules) []Record {
	s.T.Helper()
	writes := w.Writes()
	return s.await(w.Topic, rules, func(records []Record, rules Rules) error { return Validate(records, writes, rules) })
}

func (s *Scenario) await(topic string, rules Rules, validate func([]Record, Rules) error) []Record {
	s.T.Helper()
	reader := s.Reader(topic)
	var fault error
	records := reader.Until("everything has arrived", func(records []Record) error {
		rules := rules
		if rules.Partitions == 0 {
			rules.Partitions = reader.partitions
		}
		fault = validate(records, rules)
		if errors.Is(fault, ErrIncomplete) {
			return fault
		}
		return nil
	})
	Must(s.T, fault)
	return records
}

// Validate checks that a consumer who drops replays by position sees each
// write once, in its document's order and in its key's partition, and that one
// who drops nothing ends on each document's last write.
func Validate(records []Record, writes []Write, rules Rules) error {
	fresh, err := Deduplicate(records, rules)
	if err != nil {
		return err
	}
	histories := map[string]*history{}
	for _, write := range writes {
		if histories[write.Key()] == nil {
			histories[write.Key()] = &history{}
		}
		histories[write.Key()].writes = append(histories[write.Key()].writes, write)
	}
	for _, record := range slices.DeleteFunc(fresh, isBroadcast) {
		h := histories[string(record.Key)]
		if h == nil {
			return fmt.Errorf("%v: no such document was written", record)
		}
		if err := h.advance(record, rules.Copied); err != nil {
			return fmt.Errorf("%v: %w", record, err)
		}
	}
	last := Latest(records)
	for _, write := range writes {
		if err := histories[write.Key()].finish(last[write.Key()], rules.Copied); err != nil {
			return fmt.Errorf("%w, with %d records for %d writes: %w", ErrIncomplete, len(records), len(writes), err)
		}
	}
	return nil
}

// Deduplicate checks the partitions and positions of records in any format, and
// returns those that are above the highest position before them.
func Deduplicate(records []Record, rules Rules) (fresh []Record, err error) {
	type stream struct {
		partition int32
		namespace string
	}
	highest := map[stream]string{}
	java := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for _, record := range records {
		if want := java.Partition(record.Record, rules.Partitions); !isBroadcast(record) && int(record.Partition) != want {
			return nil, fmt.Errorf("%v: its key belongs in partition %d", record, want)
		}
		at := stream{record.Partition, record.Header("tailrace.ns")}
		switch {
		case record.Position() == "" || record.Op() == "" || at.namespace == "":
			return nil, fmt.Errorf("%v: a header is missing", record)
		case record.Position() > highest[at]:
			highest[at] = record.Position()
			fresh = append(fresh, record)
		case rules.NoReplays:
			return nil, fmt.Errorf("%v: a replay: position %s follows %s", record, record.Position(), highest[at])
		}
	}
	return fresh, nil
}

// Latest folds records by key. Tombstones stay in the result.
func Latest(records []Record) map[string]Record {
	latest := map[string]Record{}
	for _, record := range records {
		latest[string(record.Key)] = record
	}
	return latest
}

func isBroadcast(record Record) bool { return record.Op() == "drop" || record.Op() == "rename" }

// history follows one document through a topic.
type history struct {
	writes []Write
	seen   int // writes[:seen] have arrived
}

func (h *history) advance(record Record, copied bool) error {
	version, row := versionOf(record), record.Op() == "snapshot"
	current := func() bool { return row && h.seen > 0 && h.writes[h.seen-1].Version == version }
	// An arrival has no event, and a later write can come before its row.
	for h.seen < len(h.writes) && h.writes[h.seen].Op == Arrival && !current() {
		h.seen++
	}
	if current() {
		return nil
	}
	at := slices.IndexFunc(h.writes, func(w Write) bool { return w.Version == version && (row || w.Op == record.Op()) })
	switch {
	case at < 0:
		return fmt.Errorf("version %d was never written so", version)
	case copied && h.seen == 0:
	case row:
		return fmt.Errorf("the row shows write %d of its document, where %d have been published", at+1, h.seen)
	case at != h.seen:
		return fmt.Errorf("write %d of its document follows write %d", at+1, h.seen)
	}
	h.seen = at + 1
	return nil
}

func (h *history) finish(last Record, copied bool) error {
	final := h.writes[len(h.writes)-1]
	missing := slices.IndexFunc(h.writes[h.seen:], func(w Write) bool { return w.Op != Arrival })
	switch {
	case copied && h.seen == 0 && final.Op == "delete":
		return nil
	case missing >= 0:
		return fmt.Errorf("%+v is missing", h.writes[h.seen+missing])
	case final.Op != Arrival && versionOf(last) != final.Version:
		return fmt.Errorf("the stale %v comes last", last)
	}
	return nil
}

// versionOf prefers the delta, because a looked-up document can be newer than its event.
func versionOf(record Record) int64 {
	path := []string{"fullDocument", "v"}
	if record.Op() == "update" {
		path = []string{"updateDescription", "updatedFields", "v"}
	}
	version, _ := record.Field(path...).AsInt64OK()
	return version
}
