package apply

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/apply/delta"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/rawbson"
)

// The limits of one transaction. A larger document goes alone.
const (
	maxRecords = 8192
	maxBytes   = 3 << 20
	firstLoads = 8 // until the documents' size is known
)

var errMismatch = errors.New("the delta does not fit")

// writeOptions say how a plan may write.
type writeOptions struct {
	// overwrite assumes nothing of the target: each document is deleted and inserted.
	overwrite      bool
	loads          int
	snapshotBefore int64
}

// A transactionPlan is the records of one transaction, gathered by collection and
// document. Each document gets one write, so their order is free. It does no I/O.
type transactionPlan struct {
	parts []*part
	taken int // of the records that it was offered
}

// A part is a plan's records of one collection.
type part struct {
	options    writeOptions
	collection *collection
	documents  []*documentChanges
	byKey      map[string]*documentChanges
}

// documentChanges is what happens to one document.
type documentChanges struct {
	first   change.Op
	records []*record // since the last that needs nothing before it
	// Either of these means that the records depend on the stored document.
	operators bsoncore.Document // which have the server apply the only one
	load      bool
	stored    bsoncore.Document
}

// newPlan takes as many of the first records as fit.
func newPlan(records []*record, how writeOptions) *transactionPlan {
	p, size, loads := &transactionPlan{}, 0, 0
	for _, r := range records {
		size += r.size()
		if p.taken > 0 && (size > maxBytes || loads >= how.loads) {
			break
		}
		at := slices.IndexFunc(p.parts, func(part *part) bool { return part.collection == r.collection })
		if at < 0 {
			at = len(p.parts)
			p.parts = append(p.parts, &part{options: how, collection: r.collection, byKey: map[string]*documentChanges{}})
		}
		p.taken++
		if p.parts[at].add(r) {
			loads++
		}
	}
	return p
}

// add reports whether another document has to be read.
func (p *part) add(r *record) (loads bool) {
	d := p.byKey[string(r.key)]
	known := d != nil
	if !known {
		d = &documentChanges{first: r.op}
		p.byKey[string(r.key)] = d
		p.documents = append(p.documents, d)
	}
	switch {
	case r.delta == nil && !r.conditional() && !p.mayHaveEqualID(r):
		d.records = append(d.records[:0], r)
		d.operators = nil
		d.load = false
		return false
	case known && d.operators == nil:
		d.records = append(d.records, r)
		return false
	default:
		var plain bool
		if !known && r.delta != nil && !r.conditional() && !p.options.overwrite && !p.mayHaveEqualID(r) {
			d.operators, plain = delta.AppendOperators(nil, r.delta)
		}
		d.records = append(d.records, r)
		d.load = !plain
		if d.load {
			d.operators = nil
		}
		return d.load
	}
}

// conditional reports whether a record holds only for a document with its shard
// key. After a move between shards, the old shard's events can follow the insert.
func (r *record) conditional() bool {
	return r.shardKey != nil && r.op != change.Insert && r.op != change.Snapshot
}

// mayHaveEqualID reports whether a collation can make a record's _id equal to one with another key.
func (p *part) mayHaveEqualID(r *record) bool {
	textual := r.id.Type == bsoncore.TypeString || r.id.Type == bsoncore.TypeSymbol || r.id.Type == bsoncore.TypeEmbeddedDocument
	return textual && p.collection.Definition.collated()
}

func (d *documentChanges) id() bsoncore.Value { return d.records[0].id }

// awaitsSnapshot reports whether a snapshot will overwrite whatever a record does.
func (p *part) awaitsSnapshot(r *record) bool {
	return p.collection.Snapshot.covers(r.position) || r.offset < p.options.snapshotBefore
}

// outcome returns the document after its changes, or nil if there is none.
func (p *part) outcome(d *documentChanges) (bsoncore.Document, error) {
	document := d.stored
	for _, r := range d.records {
		switch {
		case document != nil && r.conditional() && !format.HasKey(document, r.shardKey):
		case r.delta == nil:
			document = r.document
		case document == nil && !p.awaitsSnapshot(r):
			return nil, fmt.Errorf("%w: %s on the target has no such document (under TAILRACE_SNAPSHOT_FILTER the source needs TAILRACE_FULL_DOCUMENT)", errMismatch, p.collection.Target)
		case document != nil:
			changed, err := applyDelta(document, r)
			if err == nil {
				document = changed
			} else if !p.mayIgnore(r, err) {
				return nil, fmt.Errorf("%w the document in %s: %w (TAILRACE_FULL_DOCUMENT at the source does without deltas)", errMismatch, p.collection.Target, err)
			}
		}
	}
	return document, nil
}

func applyDelta(document bsoncore.Document, r *record) (bsoncore.Document, error) {
	if r.position.IsVersion1() { // as MongoDB 5.0 and 6.0 write it
		if err := delta.CheckPaths(document, r.delta); err != nil {
			return nil, err
		}
	}
	return delta.Apply(document, r.delta)
}

// mayIgnore reports whether a delta that fails on its document does no harm. One that
// is ambiguous says nothing of whether the document's row has come yet, so only a later snapshot excuses it.
func (p *part) mayIgnore(r *record, cause error) bool {
	if errors.Is(cause, delta.ErrAmbiguous) {
		return r.lookupFailed || r.position < p.collection.Snapshot.Began || r.offset < p.options.snapshotBefore
	}
	return r.lookupFailed || p.awaitsSnapshot(r)
}

// writes is a part as three commands.
type writes struct {
	deletes    []bsoncore.Value
	updates    []update
	inserts    []bsoncore.Document
	strict     bool // an update that finds no document is a mismatch
	emptyStamp bool // a document has Timestamp(0, 0), for which the server would put the time
}

type update struct {
	id     bsoncore.Value
	change bsoncore.Document // operators, or a replacement
	upsert bool
}

// writes needs the stored documents of the changes that load.
func (p *part) writes() (w writes, err error) {
	for _, d := range p.documents {
		if d.operators != nil {
			w.updates = append(w.updates, update{id: d.id(), change: d.operators})
			w.strict = w.strict || !p.awaitsSnapshot(d.records[0])
			continue
		}
		document, err := p.outcome(d)
		if err != nil {
			return w, err
		}
		absent := d.load && d.stored == nil
		if document == nil {
			if !absent {
				w.deletes = append(w.deletes, d.id())
			}
			continue
		}
		dollar, emptyStamp := specialFields(document)
		w.emptyStamp = w.emptyStamp || emptyStamp
		switch {
		case absent || !d.load && d.first == change.Insert && !p.options.overwrite:
			w.inserts = append(w.inserts, document)
		case d.first == change.Snapshot || p.options.overwrite || dollar:
			w.deletes = append(w.deletes, d.id())
			w.inserts = append(w.inserts, document)
		default:
			w.updates = append(w.updates, update{id: document.Lookup("_id"), change: document, upsert: true})
		}
	}
	return w, nil
}

// specialFields looks at the top level, where only an insert takes a name with a $.
func specialFields(document bsoncore.Document) (dollar, emptyStamp bool) {
	for name, value := range rawbson.Fields(document) {
		dollar = dollar || len(name) > 0 && name[0] == '$'
		emptyStamp = emptyStamp || value.Type == bsoncore.TypeTimestamp && [8]byte(value.Data) == [8]byte{}
	}
	return dollar, emptyStamp
}
