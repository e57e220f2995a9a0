package connector

import (
	"maps"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// ledger is the checkpoint that a worker may store: it covers acknowledged records only.
type ledger struct {
	name        string
	worker      checkpoint.Worker
	collections map[change.Namespace]checkpoint.Collection
	unstored    checkpoint.Changes // but for the worker's own record, which is always stored
}

func newLedger(name string, state checkpoint.State) *ledger {
	l := &ledger{name: name, worker: state.Workers[name], collections: maps.Clone(state.Collections), unstored: checkpoint.NewChanges()}
	maps.DeleteFunc(l.collections, func(_ change.Namespace, record checkpoint.Collection) bool { return record.Worker != name })
	return l
}

// advance moves on to a progress, except for the collections held back, which
// keep the position that they had.
func (l *ledger) advance(to *progress, held refusedCollections) {
	for namespace := range held {
		record := l.collections[namespace]
		if record.Worker = l.name; record.Position == "" {
			record.Position = l.worker.Position
		}
		l.put(namespace, record)
	}
	if to == nil {
		return
	}
	l.worker = to.worker
	for namespace, record := range to.collections {
		if held[namespace] == nil {
			l.put(namespace, *record)
		}
	}
	for _, id := range to.requests {
		l.unstored.Requests[id] = nil
	}
}

// topics returns those that the worker's collections are known to have written to.
func (l *ledger) topics() map[string]bool {
	topics := map[string]bool{}
	for _, record := range l.collections {
		for topic := range record.Partitions {
			topics[topic] = true
		}
	}
	return topics
}

// addTopic adds a topic to a collection's record, unless it is there.
func (l *ledger) addTopic(namespace change.Namespace, topic string, partitions int) {
	record := l.collections[namespace]
	named := map[string]int{topic: partitions}
	maps.Copy(named, record.Partitions)
	record.Worker, record.Partitions = l.name, named
	l.put(namespace, record)
}

func (l *ledger) put(namespace change.Namespace, record checkpoint.Collection) {
	l.collections[namespace], l.unstored.Collections[namespace] = record, &record
}

// take returns what must be stored to bring the topic up to the ledger.
func (l *ledger) take() checkpoint.Changes {
	changes, worker := l.unstored, l.worker
	changes.Workers[l.name], l.unstored = &worker, checkpoint.NewChanges()
	return changes
}
