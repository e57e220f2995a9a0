package plan

import (
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// Present is what a handover must know of MongoDB.
type Present struct {
	Now change.Position
	// Start is where a first run, and a collection that was reset, begins.
	Start change.Position
	// UUIDs has every watched collection that exists, with its UUID at Now, or "".
	UUIDs map[change.Namespace]string
	// Clock is the time of day. It numbers a first run, whose topics may hold the rows of forgotten ones.
	Clock time.Time
}

// HandOver lays stored positions out for a plan. Every collection keeps its
// place exactly, whichever worker it goes to. The old workers must be fenced.
func (p *Plan) HandOver(old checkpoint.State, at Present) (checkpoint.Changes, error) {
	changes := checkpoint.NewChanges()
	if err := p.Settings.CheckHidden(old.Plan); err != nil {
		return changes, err
	}
	changes.Plan = &checkpoint.Plan{Hash: p.Hash, Ready: true, Earlier: old.Plan.Hashes(), Hidden: p.Settings.hiddenAfter(old.Plan)}
	joining := at.Now
	if len(old.Workers) == 0 {
		joining = at.Start
	}

	known := map[change.Namespace]bool{}
	for namespace := range at.UUIDs {
		known[namespace] = true
	}
	for namespace := range old.Collections {
		known[namespace] = true
	}
	for _, namespace := range p.Names() {
		known[namespace] = true
	}
	hidden := hiddenByUUID(old)
	for namespace := range known {
		record, err := p.carryOver(old, at, namespace, joining)
		if err != nil {
			return changes, err
		}
		if record.Worker != "" {
			record.Withheld = p.Settings.withheld(old, namespace, hidden[at.UUIDs[namespace]])
		}
		record.Renamed = old.Collections[namespace].Renamed
		changes.Collections[namespace] = &record
	}

	// After a reset or an import, or under a new name, the topics may be ahead of every position.
	successor := checkpoint.Worker{Stopped: true, Published: at.Now}
	if len(old.Workers) == 0 {
		successor.Run = uint32(at.Clock.Unix())
	}
	for name, worker := range old.Workers {
		changes.Workers[name] = nil
		successor.Run = max(successor.Run, worker.Run)
		successor.Published = max(successor.Published, worker.Published)
		successor.Stopped = successor.Stopped && worker.Stopped
	}
	for _, unit := range p.Units {
		worker := successor
		worker.Position = unit.inherit(old, joining)
		worker.Selector = unit.Selector
		worker.Witness = old.Workers[unit.Name].Witness
		if unit.Class.Transactions {
			worker.Transactions = openTransactions(old)
		}
		changes.Workers[unit.Name] = &worker
	}
	for _, record := range changes.Collections {
		if worker := changes.Workers[record.Worker]; worker != nil && record.Position == worker.Position && record.Parked == nil {
			record.Position = ""
		}
	}
	return changes, nil
}

// carryOver returns a collection's record with its new worker and a position of its own.
func (p *Plan) carryOver(old checkpoint.State, at Present, namespace change.Namespace, joining change.Position) (checkpoint.Collection, error) {
	record, recorded := old.Collections[namespace]
	record.Position = old.Position(namespace)
	record.Worker = ""
	if recorded && record.Position == "" && !record.Reset {
		return record, checkpoint.MissingPosition(namespace.String())
	}
	unit := p.UnitOf(namespace)
	if unit == nil {
		return record, nil
	}
	record.Worker = unit.Name
	if !recorded { // one that a worker was waiting for has its whole life in the stream
		record.Position = old.Oldest(func(worker checkpoint.Worker) bool { return worker.Selector.Match(namespace) })
	}
	if record.Position != "" {
		return record, nil
	}

	takesStart := record.Reset || len(old.Workers) == 0
	record.Position = joining
	if record.Reset {
		record = checkpoint.Collection{Worker: unit.Name, Position: at.Start, Topic: record.Topic, TopicID: record.TopicID, Owned: record.Owned, Partitions: record.Partitions,
			SchemaIDs: record.SchemaIDs, Gap: true}
	}
	if record.Position == at.Now {
		record.UUID = at.UUIDs[namespace]
	}
	profile := p.Settings.For(namespace)
	if profile.Snapshot != SnapshotNever && (profile.Snapshot != SnapshotUnlessStartAt || !takesStart) {
		profile.OrderSnapshot(&record)
		record.Copy.First = profile.SnapshotFilter != ""
	}
	return record, nil
}

// OrderSnapshot makes a collection's snapshot due and, where its topic must
// equal it, a purge of dead keys afterwards.
func (p *Profile) OrderSnapshot(record *checkpoint.Collection) {
	awaitsFirst := record.Copy != nil && record.Copy.First && len(record.Copy.Ranges) == 0
	record.Copy = &checkpoint.Copy{First: awaitsFirst}
	record.Gap = true
	record.Purge = nil
	if p.Format.Traits().Folds {
		record.Purge = &checkpoint.Purge{}
	}
}

// inherit returns the position of the unit's collections that have no record yet.
func (u *Unit) inherit(old checkpoint.State, joining change.Position) change.Position {
	position := old.Oldest(func(worker checkpoint.Worker) bool { return worker.Selector.Include.Overlaps(u.Selector.Include...) })
	if position == "" {
		return joining
	}
	return position
}
