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
	mostRecords = 8192
	mostBytes   = 3 << 20
	firstLoads  = 8 // until the documents' size is known
)

var errMisfit = errors.New("the delta does not fit")

// manner is how a plan may write.
type manner struct {
	// careful assumes nothing of the target: each document is deleted and inserted.
	careful       bool
	loads         int
	excusedBefore int64
}

// A plan is the records of one transaction, gathered by collection and
// document. Each document gets one write, so their order is free. It does no I/O.
type plan struct {
	parts []*part
	taken int // of the records that it was offered
}

type part struct {
	manner
	*collection
	histories []*history
	byKey     map[string]*history
}

// A history is what happens to one document.
type history struct {
	first   change.Op
	records []*record // since the last that needs nothing before it
	// Either of these means that the records depend on the stored document.
	operators bsoncore.Document // which have the server apply the only one
	load      bool
	stored    bsoncore.Document
}

// newPlan takes as many of the first records as fit.
func newPlan(records []*record, how manner) *plan {
	p, size, loads := &plan{}, 0, 0
	for _, r := range records {
		if size += r.size(); p.taken > 0 && (size > mostBytes || loads >= how.loads) {
			break
		}
		at := slices.IndexFunc(p.parts, func(part *part) bool { return part.collection == r.collection })
		if at < 0 {
			at, p.parts = len(p.parts), append(p.parts, &part{manner: how, collection: r.collection, byKey: map[string]*history{}})
		}
		if p.taken++; p.parts[at].add(r) {
			loads++
		}
	}
	return p
}

// add reports whether another document has to be read.
func (p *part) add(r *record) (loads bool) {
	h := p.byKey[string(r.key)]
	known := h != nil
	if !known {
		h = &history{first: r.op}
		p.byKey[string(r.key)], p.histories = h, append(p.histories, h)
	}
	switch {
	case r.delta == nil && !r.conditional() && !p.mayHaveDouble(r):
		h.records, h.operators, h.load = append(h.records[:0], r), nil, false
		return false
	case known && h.operators == nil:
		h.records = append(h.records, r)
		return false
	default:
		var plain bool
		if !known && r.delta != nil && !r.conditional() && !p.careful && !p.mayHaveDouble(r) {
			h.operators, plain = delta.AppendOperators(nil, r.delta)
		}
		if h.records, h.load = append(h.records, r), !plain; !plain {
			h.operators = nil
		}
		return h.load
	}
}

// conditional reports whether a record holds only for a document with its shard
// key. After a move between shards, the old shard's events can follow the insert.
func (r *record) conditional() bool {
	return r.shardKey != nil && r.op != change.Insert && r.op != change.Snapshot
}

// mayHaveDouble reports whether a collation can make a record's _id equal to one with another key.
func (p *part) mayHaveDouble(r *record) bool {
	textual := r.id.Type == bsoncore.TypeString || r.id.Type == bsoncore.TypeSymbol || r.id.Type == bsoncore.TypeEmbeddedDocument
	return textual && p.Definition.collated()
}

func (h *history) id() bsoncore.Value { return h.records[0].id }

// excused reports whether a copy will overwrite whatever a record does.
func (p *part) excused(r *record) bool {
	return p.Copy.covers(r.position) || r.offset < p.excusedBefore
}

// outcome returns the document after its history, or nil if there is none.
func (p *part) outcome(h *history) (bsoncore.Document, error) {
	document := h.stored
	for _, r := range h.records {
		switch {
		case document != nil && r.conditional() && !format.HasKey(document, r.shardKey):
		case r.delta == nil:
			document = r.document
		case document == nil && !p.excused(r):
			return nil, fmt.Errorf("%w: %s on the target has no such document", errMisfit, p.Target)
		case document != nil:
			if changed, err := delta.Apply(document, r.delta); err == nil {
				document = changed
			} else if !p.excused(r) && !r.lookedGone {
				return nil, fmt.Errorf("%w the document in %s: %w (TAILRACE_FULL_DOCUMENT at the source does without deltas)", errMisfit, p.Target, err)
			}
		}
	}
	return document, nil
}

// writes is a part as three commands.
type writes struct {
	deletes    []bsoncore.Value
	updates    []update
	inserts    []bsoncore.Document
	strict     bool // an update that finds no document is a misfit
	emptyStamp bool // a document has Timestamp(0, 0), for which the server would put the time
}

type update struct {
	id     bsoncore.Value
	change bsoncore.Document // operators, or a replacement
	upsert bool
}

// writes needs the stored documents of the histories that load.
func (p *part) writes() (w writes, err error) {
	for _, h := range p.histories {
		if h.operators != nil {
			w.updates, w.strict = append(w.updates, update{id: h.id(), change: h.operators}), w.strict || !p.excused(h.records[0])
			continue
		}
		document, err := p.outcome(h)
		if err != nil {
			return w, err
		}
		absent := h.load && h.stored == nil
		if document == nil {
			if !absent {
				w.deletes = append(w.deletes, h.id())
			}
			continue
		}
		dollar, emptyStamp := oddities(document)
		switch w.emptyStamp = w.emptyStamp || emptyStamp; {
		case absent || !h.load && h.first == change.Insert && !p.careful:
			w.inserts = append(w.inserts, document)
		case h.first == change.Snapshot || p.careful || dollar:
			w.deletes, w.inserts = append(w.deletes, h.id()), append(w.inserts, document)
		default:
			w.updates = append(w.updates, update{id: document.Lookup("_id"), change: document, upsert: true})
		}
	}
	return w, nil
}

// oddities looks at the top level, where only an insert takes a name with a $.
func oddities(document bsoncore.Document) (dollar, emptyStamp bool) {
	for name, value := range rawbson.Fields(document) {
		dollar = dollar || len(name) > 0 && name[0] == '$'
		emptyStamp = emptyStamp || value.Type == bsoncore.TypeTimestamp && [8]byte(value.Data) == [8]byte{}
	}
	return dollar, emptyStamp
}
