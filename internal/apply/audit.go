package apply

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// auditLog is the audit topic, sorted by the data topics that it speaks of.
type auditLog struct {
	kafka  *broker.Client
	topic  string
	wanted func(topic string) bool
	log    *slog.Logger

	reading chan struct{} // held through a read
	asOf    time.Time     // when the last complete read began

	mu          sync.Mutex
	present     bool   // the topic exists
	id          string // Kafka's, of the topic that was read
	start, next int64  // what lies before start was never read
	entries     map[string][]entry
	// listed has the topics of what a catalog can name: views, collections that cannot follow, and targets of other syncs.
	listed map[string]bool
	// unappliable has, for a collection, the bridge's setting under which its records are refused, in whichever topic.
	unappliable map[change.Namespace]string
	catalog     entry // the latest
}

func newAuditLog(kafka *broker.Client, topic string, wanted func(string) bool, log *slog.Logger) *auditLog {
	return &auditLog{kafka: kafka, topic: topic, wanted: wanted, log: log, reading: make(chan struct{}, 1),
		entries: map[string][]entry{}, listed: map[string]bool{}, unappliable: map[change.Namespace]string{}}
}

// lock waits for the read under way.
func (a *auditLog) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case a.reading <- struct{}{}:
		return func() { <-a.reading }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// refresh reads what is new, after forgetting what was read if the topic has been created again.
func (a *auditLog) refresh(ctx context.Context, present bool) error {
	if present {
		if err := a.identifyAndRead(ctx); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.present = present
	return nil
}

func (a *auditLog) exists() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.present
}

func (a *auditLog) identifyAndRead(ctx context.Context) error {
	id, err := a.kafka.TopicID(ctx, a.topic)
	if err != nil {
		return err
	}
	unlock, err := a.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if id != a.topicID() {
		a.restart(id, 0)
	}
	return a.read(ctx)
}

func (a *auditLog) topicID() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.id
}

// restart has the next read begin at an offset, and drops the entries that it would read again.
func (a *auditLog) restart(id string, offset int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if offset < a.next {
		clear(a.entries)
	}
	a.id = id
	a.start = offset
	a.next = offset
}

// sync reads all that was committed before a time. Callers share one read where they can.
func (a *auditLog) sync(ctx context.Context, since time.Time) error {
	if !a.exists() {
		return nil
	}
	unlock, err := a.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if a.asOf.After(since) {
		return nil
	}
	return a.read(ctx)
}

// read needs the lock.
func (a *auditLog) read(ctx context.Context) error {
	began := time.Now()
	for {
		records, next, err := a.kafka.Fetch(ctx, a.topic, 0, a.next, fetchBytes, 0)
		outside, moved := errors.AsType[*broker.OutOfRangeError](err)
		switch {
		case moved:
			a.restart(a.topicID(), outside.Start)
		case err != nil:
			return err
		case next == a.next:
			a.asOf = began
			return nil
		default:
			a.add(records, next)
		}
	}
}

func (a *auditLog) add(records []broker.Record, next int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, record := range records {
		e, err := parseEntry(record)
		if e.Type == change.AuditCatalog {
			a.catalog = e
		}
		if e.Topic != "" {
			a.unappliable[e.Namespace] = e.Unappliable
		}
		switch topic := cmp.Or(e.Topic, e.Namespace.String()); {
		case err != nil:
			a.log.Error("a record of the audit topic cannot be read, so an index or an option may not follow",
				"topic", a.topic, "offset", record.Offset, "cause", err.Error())
		case e.shared():
			for topic := range a.listed {
				a.entries[topic] = append(a.entries[topic], e)
			}
		case e.matters() && a.wanted(topic) && !format.IsRouted(topic):
			a.entries[topic] = append(a.entries[topic], e)
			if e.defines() || e.Type == change.AuditApplied {
				a.listed[topic] = true
			}
		}
	}
	a.next = next
}

// after returns a topic's entries from an offset on, and the offset that follows all entries.
func (a *auditLog) after(topic string, offset int64) (_ []entry, next int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	entries := a.entries[topic]
	first, _ := slices.BinarySearchFunc(entries, offset, func(e entry, offset int64) int { return cmp.Compare(e.offset, offset) })
	return entries[first:], a.next
}

// restore notes a topic whose stored state has what a catalog can name, as the
// audit topic may have forgotten it. That comes before the first read.
func (a *auditLog) restore(topic string, state topicState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.wanted(topic) && slices.ContainsFunc(state.Collections, func(c *collection) bool { return c.Exists && c.kind() != plainKind || c.Upstream != nil }) {
		a.listed[topic] = true
	}
}

// names reports whether any entry speaks of a topic.
func (a *auditLog) names(topic string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.entries[topic]) > 0 || a.listed[topic]
}

// checkAppliable refuses collections that the bridge publishes under a setting which loses their order or their deletes.
func (a *auditLog) checkAppliable(collections []*collection) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range collections {
		if setting := a.unappliable[c.Source]; setting != "" {
			return refusal("the bridge publishes %s with %s, under which its changes cannot be applied: "+
				"remove that there, and run `tailrace snapshot %s`", c.Source, setting, c.Source.ShellWord())
		}
	}
	return nil
}

// unreported returns why the bridge does not say which syncs write to its collections, with the remedy, or "" if it does.
func (a *auditLog) unreported() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !a.present:
		return "there is no audit topic: turn the bridge's on, and name it in TAILRACE_APPLY_AUDIT_TOPIC"
	case time.Since(a.catalog.Time) > 2*time.Hour: // a bridge reports every hour
		return "no bridge has reported to " + a.topic + " for two hours: start it"
	case a.catalog.catalog.Denied:
		return `the bridge may not read them: grant its MongoDB user find on {db: "_tailrace", collection: "targets"}, and restart it`
	}
	return ""
}

// lacks reports whether entries from an offset on may have gone unread.
func (a *auditLog) lacks(offset int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return offset < a.start || offset > a.next
}

func (a *auditLog) topics() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(a.entries)), maps.Keys(a.listed))
}
