package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"tailrace/internal/change"
)

// State is all of a connector's records. The records in it are shared: to
// change one, replace it.
type State struct {
	Plan        Plan                            `json:"plan,omitzero"`
	Control     Control                         `json:"control,omitzero"`
	Workers     map[string]Worker               `json:"workers"`
	Collections map[change.Namespace]Collection `json:"collections"`
	Requests    map[string]Request              `json:"requests,omitempty"`
	Schemas     Schemas                         `json:"schemas,omitempty"`
}

// NewState returns the state of a connector that has never run.
func NewState() State {
	return State{Workers: map[string]Worker{}, Collections: map[change.Namespace]Collection{}, Requests: map[string]Request{}, Schemas: Schemas{}}
}

// Position returns where a collection resumes, or "" if it has no position.
func (s State) Position(namespace change.Namespace) change.Position {
	collection := s.Collections[namespace]
	if collection.Position != "" || collection.Reset {
		return collection.Position
	}
	return s.Workers[collection.Worker].Position
}

// Oldest returns the least position among some workers, or "" if there is none.
func (s State) Oldest(among func(Worker) bool) (position change.Position) {
	for _, worker := range s.Workers {
		if among(worker) && (position == "" || worker.Position < position) {
			position = worker.Position
		}
	}
	return position
}

// MissingPosition is the error for a worker or a collection whose position should be stored and is not.
func MissingPosition(of string) error {
	return fmt.Errorf("%w: the position of %s is missing; restore it with `tailrace checkpoints import`, or give it up with `tailrace checkpoints reset`",
		ErrUnusable, of)
}

// Clone returns a state whose maps are its own.
func (s State) Clone() State {
	s.Workers = maps.Clone(s.Workers)
	s.Collections = maps.Clone(s.Collections)
	s.Requests = maps.Clone(s.Requests)
	s.Schemas = maps.Clone(s.Schemas)
	return s
}

// Changes is records to write together. A nil record is deleted.
type Changes struct {
	Plan        *Plan
	Control     *Control
	Workers     map[string]*Worker
	Collections map[change.Namespace]*Collection
	Requests    map[string]*Request
	Schemas     Schemas
}

// NewChanges returns an empty set of changes.
func NewChanges() Changes {
	return Changes{Workers: map[string]*Worker{}, Collections: map[change.Namespace]*Collection{}, Requests: map[string]*Request{}}
}

// Apply makes changes to the state, as committing them would.
func (s *State) Apply(changes Changes) {
	changes.encode(func(key string, value []byte) { _ = s.apply(key, value) })
}

// A record's key is NAME/KIND or NAME/KIND/ID.
const (
	planKind       = "plan"
	controlKind    = "control"
	workerKind     = "worker"
	collectionKind = "collection"
	requestKind    = "request"
	schemaKind     = "schema"
)

// encode calls emit with the key, less the connector's name, and value of each change.
func (c Changes) encode(emit func(key string, value []byte)) {
	if c.Plan != nil {
		emit(planKind, marshal(c.Plan))
	}
	if c.Control != nil {
		emit(controlKind, marshal(c.Control))
	}
	for name, worker := range c.Workers {
		emit(workerKind+"/"+name, marshal(worker))
	}
	for namespace, collection := range c.Collections {
		emit(collectionKind+"/"+namespace.String(), marshal(collection))
	}
	for id, request := range c.Requests {
		emit(requestKind+"/"+id, marshal(request))
	}
	for topic, schema := range c.Schemas {
		emit(schemaKind+"/"+topic, marshal(&schema))
	}
}

type envelope[Record any] struct {
	Version int     `json:"version"`
	Record  *Record `json:"record"`
}

func marshal[Record any](record *Record) []byte {
	if record == nil {
		return nil
	}
	value, err := json.Marshal(envelope[Record]{Version, record})
	if err != nil {
		panic(err) // the record types hold nothing that JSON cannot
	}
	return value
}

// apply folds one record into the state. A nil value deletes.
func (s *State) apply(key string, value []byte) (err error) {
	kind, id, _ := strings.Cut(key, "/")
	switch kind {
	case planKind:
		s.Plan, err = unmarshal[Plan](value)
	case controlKind:
		s.Control, err = unmarshal[Control](value)
	case workerKind:
		if err = put(s.Workers, id, value); err == nil && value != nil && s.Workers[id].Position == "" {
			err = errors.New("it has no position")
		}
	case collectionKind:
		database, collection, _ := strings.Cut(id, ".")
		err = put(s.Collections, change.Namespace{Database: database, Collection: collection}, value)
	case requestKind:
		err = put(s.Requests, id, value)
	case schemaKind:
		err = put(s.Schemas, id, value)
	default:
		if value != nil {
			err = fmt.Errorf("this release knows no record of the kind %q", kind)
		}
	}
	return err
}

func put[Key comparable, Record any](records map[Key]Record, key Key, value []byte) error {
	record, err := unmarshal[Record](value)
	records[key] = record
	if err != nil || value == nil {
		delete(records, key)
	}
	return err
}

func unmarshal[Record any](value []byte) (record Record, err error) {
	if value == nil {
		return record, nil
	}
	var outer envelope[json.RawMessage]
	if err := json.Unmarshal(value, &outer); err != nil {
		return record, err
	}
	if err := CheckVersion(outer.Version); err != nil {
		return record, err
	}
	if outer.Record == nil {
		return record, errors.New("it is empty")
	}
	err = json.Unmarshal(*outer.Record, &record)
	return record, err
}

// CheckVersion reports whether this release reads a format version.
func CheckVersion(version int) error {
	switch {
	case version > Version:
		return fmt.Errorf("it has format version %d, from a newer Tailrace, and this one reads version %d: upgrade", version, Version)
	case version < 1:
		return errors.New("it has no format version")
	}
	return nil
}
