package simulation

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// Write is one change to a document. A document that is missing is inserted.
type Write struct {
	Collection string
	ID         int32
	Op         change.Op
	Oversize   bool
}

// Masked reports whether a collection's emails are secret. Those whose names start with "open" have none.
func Masked(collection string) bool { return !strings.HasPrefix(collection, "open") }

// Write makes some writes in one transaction, after creating the collections that are missing.
func (s *Simulation) Write(writes ...Write) {
	s.step(fmt.Sprint("write ", writes), func() {
		for _, w := range writes {
			s.oplog.create(Namespace(w.Collection))
		}
		for i, w := range writes {
			written := document{id: w.ID, email: "public", drifts: s.drifts}
			if Masked(w.Collection) {
				written.email = secret
			}
			if w.Oversize {
				written.padding = usualLimit
			}
			s.oplog.write(Namespace(w.Collection), w.Op, written, i > 0)
			if len(writes) > 1 {
				s.oplog.entries[len(s.oplog.entries)-1].transaction = int64(s.oplog.last().time.I)
			}
		}
	})
}

// Drop drops a collection, if it exists.
func (s *Simulation) Drop(collection string) {
	s.step("drop "+collection, func() { s.oplog.remove(Namespace(collection), change.Namespace{}) })
}

// Rename renames a collection, if it exists, over any that has the new name.
func (s *Simulation) Rename(from, to string) {
	s.step("rename "+from+" to "+to, func() { s.oplog.remove(Namespace(from), Namespace(to)) })
}

// TruncateOplog leaves the oplog nothing of what has been written so far.
func (s *Simulation) TruncateOplog() {
	s.step("truncate the oplog", func() {
		s.oplog.noop()
		s.oplog.oldest = s.oplog.last().time
	})
}

// MongoDBOutage has MongoDB answer nothing for a time.
func (s *Simulation) MongoDBOutage(length time.Duration) {
	s.step(fmt.Sprint("MongoDB is down for ", length), func() { s.oplog.downUntil = time.Now().Add(length) })
}

// KafkaOutage has Kafka answer nothing for a time.
func (s *Simulation) KafkaOutage(length time.Duration) {
	s.step(fmt.Sprint("Kafka is down for ", length), func() { s.cluster.downUntil = time.Now().Add(length) })
}

// AbortTransactions has some of Kafka's transactions time out, or end with an unknown outcome.
func (s *Simulation) AbortTransactions() {
	s.step("some transactions abort", func() { s.cluster.aborts = true })
}

func (s *Simulation) withTopic(what, name string, act func(*topic)) {
	s.step(what+" "+name, func() {
		if t := s.cluster.topics[name]; t != nil {
			act(t)
		}
	})
}

// Refuse has a topic, if it exists, refuse all records.
func (s *Simulation) Refuse(name string) {
	s.withTopic("refuse writes to", name, func(t *topic) { t.refusing = true })
}

// AddPartitions grows a topic, if it exists, to some size.
func (s *Simulation) AddPartitions(name string, total int) {
	s.withTopic("add partitions to", name, func(t *topic) { t.grow(total) })
}

// DeleteTopic deletes a topic, if it exists.
func (s *Simulation) DeleteTopic(name string) {
	s.withTopic("delete topic", name, func(*topic) { delete(s.cluster.topics, name) })
}

// FixKafka ends refusals and aborts, and has every topic take records of any size.
func (s *Simulation) FixKafka() {
	s.step("fix Kafka", func() {
		s.cluster.aborts = false
		s.cluster.limit = 1 << 20
		for _, t := range s.cluster.topics {
			t.refusing = false
			t.maxBytes = s.cluster.limit
		}
	})
}

// Store commits an operator's changes to the checkpoints.
func (s *Simulation) Store(what string, changes checkpoint.Changes) {
	s.step(what, func() { s.cluster.state.Apply(changes) })
}

// Ask stores an operator's request.
func (s *Simulation) Ask(request checkpoint.Request) {
	s.asked++
	request.Time = time.Now()
	s.Store(fmt.Sprintf("ask for a %s of %s", request.Kind, request.Namespace),
		checkpoint.Changes{Requests: map[string]*checkpoint.Request{strconv.Itoa(s.asked): &request}})
}
