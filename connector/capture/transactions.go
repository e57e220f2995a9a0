package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/registry"
)

// mostOpen is how many transactions may wait for further events, since each is in every checkpoint.
const mostOpen = 256

// transactions numbers the records of MongoDB transactions, and writes to the transaction topics.
type transactions struct {
	settings  plan.Settings
	open      *progress.Transactions
	lookahead *lookahead
	router    *router
	writer    *writer
	registrar *Registrar

	formats map[*plan.Profile]format.Transactions
	routes  map[string]*publish.Route

	// current is the transaction of the event that is being published, as of before that event. Its ID is "" if there is none.
	current checkpoint.Transaction
	records int   // that this event has had
	dead    int64 // and its dead letters
	marked  format.Record
}

func (t *transactions) formatOf(profile *plan.Profile) format.Transactions {
	if t.formats[profile] == nil {
		t.formats[profile] = profile.Format.Transactions()
	}
	return t.formats[profile]
}

// ready gets the ids of the schemas of BEGIN and END records, if they need any.
func (t *transactions) ready(profile *plan.Profile) error {
	return t.registrar.withIDs(t.registrar.ctx, t.formatOf(profile).Ready)
}

// openTopics creates the transaction topics, so that consumers can subscribe before there is a transaction.
func (t *transactions) openTopics(ctx context.Context) (err error) {
	for _, spec := range t.settings.TransactionSpecs() {
		t.routes[spec.Name], err = t.router.openShared(ctx, spec)
		if err != nil {
			return fmt.Errorf("open the transaction topic: %w", err)
		}
	}
	return nil
}

// count runs what publishes an event of a transaction, and counts its records.
func (t *transactions) count(c *collection, event *change.Event, id string, emit func() error) error {
	if err := t.ready(c.Profile); err != nil {
		return registryFailed(t.registrar.ctx, c, err)
	}
	op := event.Op // publishing may relabel the event
	t.beginEvent(c, event, id)
	failure := emit()
	return cmp.Or(t.endEvent(c, op, failure != nil), failure)
}

// beginEvent notes that the records which follow are those of an event in a transaction.
func (t *transactions) beginEvent(c *collection, event *change.Event, id string) {
	topic := c.Profile.TransactionTopic
	if open := t.open.Find(topic, id); open != nil {
		t.current = *open
	} else {
		t.current = checkpoint.Transaction{ID: id, Name: t.formatOf(c.Profile).ID(event, t.lookahead.shards != nil), Topic: topic}
	}
	if t.current.Position.Time() != event.Time() {
		t.current.Position = change.At(event.Time())
	}
	t.current.Time = format.WriteTime(event)
	t.records = 0
	t.dead = 0
}

// mark returns a record with its place in the current transaction, if there is one.
func (t *transactions) mark(c *collection, record *format.Record) *format.Record {
	if t.current.ID == "" {
		return record
	}
	place := t.place(c)
	t.writer.span.bytes += len(record.Key) + len(record.Value)
	t.marked = t.formatOf(c.Profile).Mark(*record, place.ID, place.Index, place.InCollection)
	return &t.marked
}

// place returns where the next record is in the current transaction, if there is one.
func (t *transactions) place(c *collection) format.TransactionPlace {
	if t.current.ID == "" {
		return format.TransactionPlace{}
	}
	all, inCollection := t.current.Counted(c.Namespace)
	earlier := int64(t.records)
	return format.TransactionPlace{ID: t.current.Name, Index: all + earlier + 1, InCollection: inCollection + earlier + 1}
}

// added notes that the record which mark returned has been appended.
func (t *transactions) added() { t.records++ }

// addedDeadLetter notes that the current event has had one.
func (t *transactions) addedDeadLetter() { t.dead++ }

// endEvent counts the current event. One that failed counts only for the records that it has had.
func (t *transactions) endEvent(c *collection, op change.Op, failed bool) error {
	current, records := t.current, t.formatOf(c.Profile)
	t.current = checkpoint.Transaction{}
	count := change.Count{Namespace: c.Namespace, Events: records.Counts(op, t.records), DeadLetters: t.dead}
	if t.dead > 0 && t.records == 0 { // Debezium's counts include what a transform drops
		count.Events = 0
	}
	if count.Events+count.DeadLetters == 0 || failed && t.records == 0 {
		return nil
	}
	if current.Counts == nil {
		if begin, has := records.Begin(current.Name, current.Time); has {
			if err := t.writer.addShared(t.routes[current.Topic], &begin, true); err != nil {
				return err
			}
		}
	}
	t.open.Count(current, count)
	return nil
}

// endAfter ends a transaction whose latest event has been dealt with, unless another may come.
func (t *transactions) endAfter(id string, event *change.Event) error {
	if !t.lookahead.complete(event.Time()) && len(t.open.Open()) <= mostOpen {
		return nil
	}
	return t.end(func(open checkpoint.Transaction) bool { return open.ID == id })
}

// endComplete ends, between two batches, the transactions that were waiting for further events.
func (t *transactions) endComplete() error {
	return t.end(func(open checkpoint.Transaction) bool {
		return t.lookahead.complete(open.Position.Time()) && !t.lookahead.holds(open.ID)
	})
}

func (t *transactions) end(due func(checkpoint.Transaction) bool) error {
	for i := 0; i < len(t.open.Open()); {
		open := t.open.Open()[i]
		if !due(open) {
			i++
			continue
		}
		if profile := t.settings.TransactionProfile(open.Topic); profile != nil { // else the settings have changed
			// Only a transaction that an earlier session began can lack the ids. It stays open during an outage.
			if err := t.ready(profile); errors.Is(err, registry.ErrUnavailable) {
				return nil
			} else if err != nil {
				return fmt.Errorf("end a transaction in %s: %w", open.Topic, err)
			}
			if record, has := t.formatOf(profile).End(open.Name, open.Time, open.Counts); has {
				if err := t.writer.addShared(t.routes[open.Topic], &record, true); err != nil {
					return err
				}
			}
		}
		t.open.End(i)
	}
	return nil
}
