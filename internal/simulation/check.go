package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"tailrace/internal/change"
)

// deadLetterTopic is where a test has dead letters go, if it has any.
const deadLetterTopic = "test.dead"

// Records returns what a read_committed consumer finds in each partition of a topic.
func (s *Simulation) Records(name string) (partitions [][]Record) {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	if t := s.cluster.topics[name]; t != nil {
		for _, p := range t.partitions {
			partitions = append(partitions, slices.DeleteFunc(slices.Clone(p.records), func(r Record) bool { return !r.visible() }))
		}
	}
	return partitions
}

// Created returns when a topic, which must exist, was created.
func (s *Simulation) Created(name string) time.Time {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.cluster.topics[name].created
}

// Audit returns the audit topic's records.
func (s *Simulation) Audit() (entries []change.Audit) {
	for _, record := range slices.Concat(s.Records("test.audit")...) {
		var entry change.Audit
		if err := json.Unmarshal(record.Value, &entry); err != nil {
			s.t.Fatal(err)
		}
		entries = append(entries, entry)
	}
	return entries
}

// withoutReplays returns the records that the manual tells consumers to act on:
// in each partition, those whose position is above all before them.
func withoutReplays(partitions [][]Record) (kept []Record, replays int) {
	for _, records := range partitions {
		var highest change.Position
		for _, record := range records {
			if record.Position <= highest {
				replays++
				continue
			}
			highest = record.Position
			kept = append(kept, record)
		}
	}
	slices.SortStableFunc(kept, func(a, b Record) int { return strings.Compare(string(a.Position), string(b.Position)) })
	return kept, replays
}

// fold returns the version of each document that is left after some records.
func fold(records []Record) map[string]int32 {
	versions := map[string]int32{}
	for _, record := range records {
		switch {
		case record.Op == change.Drop || record.Op == change.Rename:
			clear(versions)
		case record.Op == change.Delete || record.Value == nil:
			delete(versions, record.Key)
		default:
			_, rest, _ := bytes.Cut(record.Value, []byte(`"v":`))
			digits, _, _ := bytes.Cut(rest, []byte(","))
			version, _ := strconv.Atoi(string(digits))
			versions[record.Key] = int32(version)
		}
	}
	return versions
}

func (s *Simulation) requireEqual(collection, how string, got map[string]int32) {
	s.t.Helper()
	want := map[string]int32{}
	for id, document := range s.oplog.last().after[Namespace(collection)].documents {
		if document.isPublishedIn(collection) {
			want[fmt.Sprintf(`{"_id":%d}`, id)] = document.version
		}
	}
	if !maps.Equal(got, want) {
		s.t.Errorf("the topic of %s, folded %s, has the versions %v and the collection has %v\n%s", collection, how, got, want, s.Dump("db."+collection))
	}
}

// Dump returns a topic as text.
func (s *Simulation) Dump(name string) string {
	var text strings.Builder
	for partition, records := range s.Records(name) {
		for _, record := range records {
			fmt.Fprintf(&text, "%s/%d %s %s %.48s %v\n", name, partition, record.Op, record.Key, record.Position, slices.Collect(maps.Values(fold([]Record{record}))))
		}
	}
	return text.String()
}

// CheckFoldByPosition checks that a consumer who goes by positions ends with a collection's documents.
func (s *Simulation) CheckFoldByPosition(collection string) {
	s.t.Helper()
	records, _ := withoutReplays(s.Records("db." + collection))
	s.requireEqual(collection, "by position", fold(records))
}

// CheckCompacted checks that compaction leaves a document topic with its collection's documents, each in one partition.
func (s *Simulation) CheckCompacted(collection string) {
	s.t.Helper()
	all := map[string]int32{}
	for _, records := range s.Records("db." + collection) {
		for key, version := range fold(records) {
			if _, twice := all[key]; twice {
				s.t.Errorf("%s of %s is left in two partitions", key, collection)
			}
			all[key] = version
		}
	}
	s.requireEqual(collection, "by offset", all)
}

// CheckComplete checks that a consumer who drops replays gets each of a collection's
// events after a position, in order, but for dead letters and those before a gap that the audit topic reports.
func (s *Simulation) CheckComplete(collection string, since change.Position) {
	s.t.Helper()
	namespace := Namespace(collection)
	records, _ := withoutReplays(s.Records(namespace.String()))
	records = append(records, slices.Concat(s.Records(deadLetterTopic)...)...)
	gaps := slices.DeleteFunc(s.Audit(), func(entry change.Audit) bool { return entry.Type != "history-lost" })
	for _, e := range s.oplog.entries {
		reported := slices.ContainsFunc(gaps, func(gap change.Audit) bool {
			// A gap that names no collection stands for those that are gone.
			gone := s.oplog.at(s.oplog.lastBefore(gap.Time))[namespace].uuid != string(change.UUID([]byte(e.token)))
			return e.written.Before(gap.Time) && (gap.Namespace == namespace || gap.Namespace.Collection == "" && gone)
		})
		due := e.token > since && !reported && e.op != change.Create && (e.namespace == namespace || e.to == namespace)
		if due && !slices.ContainsFunc(records, func(r Record) bool { return r.Position == e.token }) {
			s.t.Errorf("the %s of %s at %.48s is lost or out of order\n%s", e.op, collection, e.token, s.Dump(namespace.String()))
			return
		}
	}
}

// CheckNoReplays checks that a collection's topic has no record twice.
func (s *Simulation) CheckNoReplays(collection string) {
	s.t.Helper()
	if _, replays := withoutReplays(s.Records("db." + collection)); replays > 0 {
		s.t.Errorf("the topic of %s repeats %d records\n%s", collection, replays, s.Dump("db."+collection))
	}
}

// CheckNoLeak checks that no masked value is in a record, aborted ones included, in a checkpoint or in the log.
func (s *Simulation) CheckNoLeak() {
	s.t.Helper()
	for name, t := range s.cluster.topics {
		for _, p := range t.partitions {
			if slices.ContainsFunc(p.records, func(r Record) bool { return bytes.Contains(r.Value, []byte(secret)) }) {
				s.t.Errorf("a masked value is in topic %s\n%s", name, s.Dump(name))
			}
		}
	}
	if stored, err := json.Marshal(s.State()); err != nil || strings.Contains(string(stored)+s.Story(), secret) {
		s.t.Errorf("a masked value is in the checkpoints or the log (%v)", err)
	}
}
