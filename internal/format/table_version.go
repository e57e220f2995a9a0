package format

import (
	"encoding/json"
	"errors"
	"fmt"

	"tailrace/internal/format/avro"
	"tailrace/internal/format/infer"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
	"tailrace/internal/format/wire"
	"tailrace/internal/registry"
	"tailrace/internal/setting"
)

// ErrSchemaPending says that an event gave no record, because it needs the version that Pending returns.
var ErrSchemaPending = errors.New("the event needs a version of the schema that is not yet stored and registered")

// Version is a version of a collection's schemas.
type Version struct {
	Number     int              // from 1, or 0 where nothing is inferred
	Stored     json.RawMessage  // for Collection.Schema; nil where nothing is inferred
	Added      []string         // the columns that the stored or accepted version lacks, with their types
	Value, Key *registry.Schema // nil where there is nothing to register
}

// version is a Version in the form that writes records.
type version struct {
	Version
	inferred   *infer.Table // nil where nothing is
	value, key *part        // nil where that is not typed
}

// part writes the values or the keys of one version.
type part struct {
	encoding      *wire.Encoding
	record        *schema.Type
	codec         *typed.Codec
	text          string
	before, after []byte // each record, once it has an id
}

func newPart(encoding *wire.Encoding, record *schema.Type, number int, growth typed.Growth) *part {
	record = encoding.Adapt(record)
	p := &part{encoding: encoding, record: record, codec: typed.New(record, encoding, growth), text: encoding.Print(record, number)}
	p.setID(0)
	return p
}

func (p *part) setID(id uint32) {
	if p != nil {
		p.before, p.after = p.encoding.Around(id, p.text)
	}
}

func (p *part) toRegister() *registry.Schema {
	if p == nil || p.encoding.Language == "" {
		return nil
	}
	return &registry.Schema{Type: registry.Type(p.encoding.Language), Name: p.record.Name, Text: p.text}
}

// write returns a row's record, which is part of out.
func (p *part) write(out *Output, row typed.Row) (record []byte, exact bool, err error) {
	dst, exact, err := out.walker.Append(append(out.bytes, p.before...), p.codec, row)
	if err != nil {
		return nil, false, err
	}
	return out.keep(append(dst, p.after...)), exact, nil
}

// versions has the schemas of a collection whose values or keys are typed.
type versions struct {
	settings Settings
	needs    infer.Needs
	given    *part // of the values, if their schema is not inferred
	dryRun   bool  // a version is accepted as soon as it is made
	fixed    bool  // there will be no other

	stored            *infer.Table // the last that the caller is known to have; nil where nothing is inferred
	accepted, pending *version
	keyID             uint32 // which a dry run keeps from one version to the next
}

func newVersions(s Settings, c Collection, subject avro.Subject) (*versions, error) {
	s.Metadata = s.metadata()
	v := &versions{settings: s, needs: s.needs(), dryRun: c.DryRun}
	if source := s.SchemaSource(); source != "" && source != avro.Infer {
		text, record, err := source.Load(subject)
		if err != nil {
			return nil, err
		}
		v.given = newPart(s.Encoding.typed(), record, 0, nil)
		if s.Encoding == Avro { // with the author's docs, aliases and defaults
			v.given.text = text
		}
	}
	if s.Infers() {
		if err := v.restore(c); err != nil {
			return nil, err
		}
	}
	if v.stored == nil || v.stored.Serves(v.needs) {
		v.propose(v.stored)
	}
	return v, nil
}

func (v *versions) restore(c Collection) (err error) {
	separator := string(v.settings.Flatten)
	if c.Schema == nil {
		v.stored = infer.New(c.Namespace, separator)
		return nil
	}
	v.stored, err = infer.Unmarshal(c.Schema)
	switch {
	case err != nil || !v.needs.Documents || v.stored.Flatten == separator:
		return err
	case len(v.stored.Columns) == 0: // only its keys were typed
		v.stored.Flatten = separator
		return nil
	}
	return setting.Invalid("FLATTEN", fmt.Errorf("it was %q when the schema of %s was inferred, and a column never changes: "+
		"set it back, or publish to a new TAILRACE_TOPIC", v.stored.Flatten, c.Namespace))
}

func (v *versions) propose(inferred *infer.Table) {
	next := &version{inferred: inferred}
	if v.given != nil {
		next.value = new(*v.given)
	}
	if inferred != nil {
		next.Version = Version{Number: inferred.Version, Stored: inferred.Marshal(), Added: inferred.Added(v.stored.Version)}
	}
	if v.needs.Documents {
		record := inferred.Value()
		if v.settings.Format != Document {
			record = avro.Event(record)
		}
		next.value = newPart(v.settings.Encoding.typed(), record, inferred.Version, inferred.Growth())
	}
	if len(v.needs.Key) > 0 {
		next.key = newPart(Encoding(v.settings.KeyEncoding).typed(), keyRecord(inferred.Key(v.needs.Key), v.settings.Key), 0, nil)
	}
	next.Value = next.value.toRegister()
	next.Key = next.key.toRegister()
	v.pending = next
	if v.dryRun {
		v.accept(0, v.keyID)
	}
}

// accept without a pending version gives the accepted one other ids.
func (v *versions) accept(valueID, keyID uint32) {
	if v.pending != nil {
		v.accepted = v.pending
		v.stored = v.pending.inferred
		v.pending = nil
	}
	v.keyID = keyID
	if v.accepted != nil {
		v.accepted.value.setID(valueID)
		v.accepted.key.setID(keyID)
	}
}

// learn proposes a version if the rows need one, and returns ErrSchemaPending unless the accepted version is the one for them.
func (v *versions) learn(rows ...typed.Row) error {
	latest := v.stored
	if v.pending != nil {
		latest = v.pending.inferred
	}
	if latest != nil {
		next := latest.Learn(v.needs, rows)
		if next != latest && v.fixed {
			return ErrSchemaPending
		}
		if next != latest {
			v.propose(next)
		}
	}
	if v.pending != nil && !v.fixed {
		return ErrSchemaPending
	}
	return nil
}

// Pending returns the version that waits to be stored and registered, or nil.
func (e *Encoder) Pending() *Version {
	if e.versions == nil || e.versions.pending == nil {
		return nil
	}
	return &e.versions.pending.Version
}

// Accepted returns the version that records have, or nil. A dry run shows its schemas only here.
func (e *Encoder) Accepted() *Version {
	if e.versions == nil || e.versions.accepted == nil {
		return nil
	}
	return &e.versions.accepted.Version
}

// Accept says that the pending version is stored and registered, and has records use it with
// the ids of its two schemas. If none is pending, it gives the accepted version those ids.
func (e *Encoder) Accept(valueID, keyID uint32) {
	if e.versions != nil {
		e.versions.accept(valueID, keyID)
	}
}

// At returns another Encoder, which stays at a version that is stored or accepted. That version is
// both accepted, with the ids 0, and pending. A document that does not fit it gives ErrSchemaPending.
func (e *Encoder) At(number int) (*Encoder, error) {
	c := e.collection
	c.DryRun = false
	inferred := e.versions != nil && e.versions.stored != nil
	if inferred {
		earlier := e.versions.stored.At(min(number, e.versions.stored.Version))
		if number < 1 || number != earlier.Version || len(earlier.Columns) == 0 && e.versions.needs.Documents {
			return nil, fmt.Errorf("the stored schema of %s has no version %d with the columns that the settings need", c.Namespace, number)
		}
		c.Schema = earlier.Marshal()
	}
	at, err := New(e.settings, c)
	if err != nil || at.versions == nil {
		return at, err
	}
	v := at.versions
	v.fixed = true
	v.needs.Metadata = nil // a version has those that it has
	if inferred && !v.stored.Serves(v.needs) {
		return nil, fmt.Errorf("the stored schema of %s lacks the key that the settings need", c.Namespace)
	}
	if v.pending == nil {
		v.propose(v.stored)
	}
	v.accepted = v.pending
	return at, nil
}

// ConnectVersion returns the version of the schema in a value of the connect encoding, or 0.
func ConnectVersion(value []byte) int { return wire.ConnectVersion(value) }
