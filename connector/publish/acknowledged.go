package publish

import (
	"cmp"
	"maps"
	"sync"

	"tailrace/checkpoint"
	"tailrace/connector/progress"
	"tailrace/internal/change"
)

// acknowledged is the state that a worker may store: it covers acknowledged
// records only. It is safe for concurrent use.
type acknowledged struct {
	name     string
	together bool // a refusal holds all collections back
	report   func(checkpoint.Activity) checkpoint.Report

	mu          sync.Mutex
	worker      checkpoint.Worker
	collections map[change.Namespace]checkpoint.Collection
	named       map[string]bool    // the topics that the stored checkpoint names
	unstored    checkpoint.Changes // but for the worker's own record, which is always stored
	bytes       int64              // of the records that no commit has begun to cover
}

func newAcknowledged(name string, state checkpoint.State, report func(checkpoint.Activity) checkpoint.Report) *acknowledged {
	collections := maps.Clone(state.Collections)
	maps.DeleteFunc(collections, func(_ change.Namespace, record checkpoint.Collection) bool { return record.Worker != name })
	named := map[string]bool{}
	for _, record := range collections {
		for topic := range record.Partitions {
			named[topic] = true
		}
	}
	return &acknowledged{name: name, named: named, report: report, worker: progress.NextRun(state.Workers[name]), collections: collections, unstored: checkpoint.NewChanges()}
}

// advance moves on to a send's checkpoint, except for the collections that were
// refused, which keep their position. It returns the bytes that no commit has begun to cover.
func (a *acknowledged) advance(send *pendingSend, refused Refusals) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes += int64(send.bytes)
	for namespace := range refused {
		record := a.collections[namespace]
		record.Worker = a.name
		record.Position = cmp.Or(record.Position, a.worker.Position)
		a.put(namespace, record)
	}
	if send.checkpoint == nil || a.together && len(refused) > 0 {
		return a.bytes
	}
	activity := a.worker.Report.Activity
	a.worker = send.checkpoint.Worker
	if len(refused) > 0 { // the event loop took these records for progress
		a.worker.Report.Activity = activity
	}
	for namespace, record := range send.checkpoint.Collections {
		if refused[namespace] != nil {
			continue
		}
		a.unnameTopics(namespace, record)
		if record == nil {
			delete(a.collections, namespace)
			a.unstored.Collections[namespace] = nil
		} else {
			a.put(namespace, *record)
		}
	}
	for _, id := range send.checkpoint.Requests {
		a.unstored.Requests[id] = nil
	}
	return a.bytes
}

// nameTopic adds a route's topic to its collection's record, unless a commit has
// stored it there, and reports whether the caller must now commit.
func (a *acknowledged) nameTopic(route *Route) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.named[route.Topic.Name] {
		return false
	}
	a.named[route.Topic.Name] = true
	record := a.collections[route.Namespace]
	partitions := map[string]int{route.Topic.Name: route.Partitions}
	maps.Copy(partitions, record.Partitions)
	record.Worker = a.name
	record.Partitions = partitions
	a.put(route.Namespace, record)
	return true
}

// unnameTopics takes note of the topics that a collection's next record, which may be nil, no longer has.
func (a *acknowledged) unnameTopics(namespace change.Namespace, next *checkpoint.Collection) {
	for topic := range a.collections[namespace].Partitions {
		if next == nil || next.Partitions[topic] == 0 {
			delete(a.named, topic)
		}
	}
}

func (a *acknowledged) put(namespace change.Namespace, record checkpoint.Collection) {
	a.collections[namespace] = record
	a.unstored.Collections[namespace] = &record
}

// take returns what must be stored to bring the checkpoint topic up to date, with a report for people.
func (a *acknowledged) take() checkpoint.Changes {
	a.mu.Lock()
	defer a.mu.Unlock()
	changes, worker := a.unstored, a.worker
	worker.Report = a.report(worker.Report.Activity)
	changes.Workers[a.name] = &worker
	a.unstored = checkpoint.NewChanges()
	a.bytes = 0
	return changes
}
