package connector

import (
	"fmt"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// present is what a handover must know of MongoDB.
type present struct {
	now change.Position
	// start is where a first run, and a collection that was reset, begins.
	start change.Position
	// uuids has every watched collection that exists, with its UUID at now, or "".
	uuids map[change.Namespace]string
}

// handOver lays stored positions out for a plan. Every collection keeps its
// place exactly, whichever worker it goes to. The old workers must be fenced.
func (p *Plan) handOver(old checkpoint.State, at present) (checkpoint.Changes, error) {
	changes := checkpoint.NewChanges()
	changes.Plan = &checkpoint.Plan{Hash: p.Hash, Ready: true}
	joining := at.now
	if len(old.Workers) == 0 {
		joining = at.start
	}

	known := map[change.Namespace]bool{}
	for namespace := range at.uuids {
		known[namespace] = true
	}
	for namespace := range old.Collections {
		known[namespace] = true
	}
	for _, namespace := range p.Names() {
		known[namespace] = true
	}
	for namespace := range known {
		record, err := p.carryOver(old, at, namespace, joining)
		if err != nil {
			return changes, err
		}
		changes.Collections[namespace] = &record
	}

	heir := checkpoint.Worker{Stopped: true}
	for name, worker := range old.Workers {
		changes.Workers[name] = nil
		heir.Run, heir.Published, heir.Stopped = max(heir.Run, worker.Run), max(heir.Published, worker.Published), heir.Stopped && worker.Stopped
	}
	for _, unit := range p.Units {
		worker := heir
		worker.Position, worker.Selector, worker.Witness = unit.inherit(old, joining), unit.Selector, old.Workers[unit.Name].Witness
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
func (p *Plan) carryOver(old checkpoint.State, at present, namespace change.Namespace, joining change.Position) (checkpoint.Collection, error) {
	record, recorded := old.Collections[namespace]
	record.Position, record.Worker = old.Position(namespace), ""
	if recorded && record.Position == "" && !record.Reset {
		return record, missingPosition(namespace.String())
	}
	unit := p.UnitOf(namespace)
	if unit == nil {
		return record, nil
	}
	record.Worker = unit.Name
	if !recorded { // one that a worker was waiting for has its whole life in the stream
		record.Position = oldest(old, func(worker checkpoint.Worker) bool { return worker.Selector.Match(namespace) })
	}
	if record.Position != "" {
		return record, nil
	}

	if record.Position = joining; record.Reset {
		record = checkpoint.Collection{Worker: unit.Name, Position: at.start, Topic: record.Topic, Partitions: record.Partitions, Gap: true}
	}
	if record.Position == at.now {
		record.UUID = at.uuids[namespace]
	}
	if profile := p.settings.For(namespace); profile.Snapshot != SnapshotNever {
		profile.orderCopy(&record)
	}
	return record, nil
}

// orderCopy gives a collection the duty to be copied and, where its topic must
// equal it, to have dead keys purged afterwards.
func (p *Profile) orderCopy(record *checkpoint.Collection) {
	record.Copy, record.Gap = &checkpoint.Copy{}, true
	if record.Purge = nil; p.Format.Traits().Folds {
		record.Purge = &checkpoint.Purge{}
	}
}

// inherit returns the position of the unit's collections that have no record yet.
func (u *Unit) inherit(old checkpoint.State, joining change.Position) change.Position {
	position := oldest(old, func(worker checkpoint.Worker) bool { return worker.Selector.Include.Overlaps(u.Selector.Include...) })
	if position == "" {
		return joining
	}
	return position
}

func oldest(old checkpoint.State, among func(checkpoint.Worker) bool) (position change.Position) {
	for _, worker := range old.Workers {
		if among(worker) && (position == "" || worker.Position < position) {
			position = worker.Position
		}
	}
	return position
}

func missingPosition(of string) error {
	return fmt.Errorf("%w: the position of %s is missing; restore it with `tailrace checkpoints import`, or give it up with `tailrace checkpoints reset`",
		checkpoint.ErrUnusable, of)
}
