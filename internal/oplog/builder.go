package oplog

import (
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

const (
	// mostEntryBytes is the most that one entry's events may take. The change
	// stream can hand a larger transaction on in pieces, and knows what to do near 16 MB.
	mostEntryBytes = 4 << 20
	// mostKeyBytes keeps out the keys whose tokens, which are twice as long, could be too large.
	mostKeyBytes = 4 << 10
	// Events are written into blocks, which hold several of them and fit the processor's cache.
	leastBlock, mostBlock = 128 << 10, 1 << 20
)

// kinds is a set of kinds of event: each operation, outside and inside a transaction.
type kinds uint8

const allKinds = ^kinds(0)

// operation is an operationType that is built.
type operation struct {
	name    change.Op
	kind    kinds  // outside a transaction; the next bit is that inside one
	field   []byte // as an event has it
	inToken string // what a token of version 2 has before the key
}

func newOperation(name change.Op, kind kinds) *operation {
	return &operation{name, kind, bsoncore.AppendStringElement(nil, "operationType", string(name)),
		fmt.Sprintf("463C%X003C%X0046%X00", "operationType", string(name), "documentKey")}
}

var (
	insertion   = newOperation(change.Insert, 1<<0)
	update      = newOperation(change.Update, 1<<2)
	replacement = newOperation(change.Replace, 1<<4)
	deletion    = newOperation(change.Delete, 1<<6)
	operations  = []*operation{insertion, update, replacement, deletion}
)

func (o *operation) kindOf(inTransaction bool) kinds {
	if inTransaction {
		return o.kind << 1
	}
	return o.kind
}

// Builder turns oplog entries into the events that one change stream gives for
// them. It does no I/O, and never writes to an event that it has returned.
type Builder struct {
	spec      source.Spec
	server    mongodb.Server
	scope     scope
	token     token
	describer describer
	allowed   kinds

	block  []byte // what is left of one
	key    []byte // of an insert whose entry has none
	events []bsoncore.Document
	bytes  int // of the current entry's events
}

// NewBuilder returns the builder for a stream that has no Obstacle.
func NewBuilder(server mongodb.Server, spec source.Spec) *Builder {
	b := &Builder{spec: spec, server: server, scope: scope{spec: spec}, allowed: allKinds, token: token{version: 1}}
	if server.Major >= 7 {
		b.token.version = 2
		b.describer.disambiguates = true
	}
	return b
}

// Append appends an entry's events, which can be none, and returns the entry's
// cluster time. If the entry is not known in every part, it appends nothing.
func (b *Builder) Append(events []bsoncore.Document, raw bsoncore.Document) (_ []bsoncore.Document, time bson.Timestamp, known bool) {
	var e entry
	b.events = events
	b.bytes = 0
	if known = e.parse(raw) && !e.time.IsZero() && b.entry(&e); known {
		events = b.events
	}
	b.events = nil
	return events, e.time, known
}

func (b *Builder) entry(e *entry) bool {
	if string(e.op) != "c" {
		e.lsid = nil // a retryable write is no transaction
		return b.operation(e, e, 0)
	}
	command, value, rest, _ := firstField(e.object)
	switch string(command) {
	case "commitTransaction":
		return false
	case "applyOps": // further fields mark a transaction that is prepared, or has several entries
		return value.Type == bsoncore.TypeArray && len(rest) == 0 && b.applyOps(e, value.Data)
	}
	return command != nil && b.operation(e, e, 0)
}

// applyOps takes a transaction, or a batch of writes.
func (b *Builder) applyOps(outer *entry, list []byte) bool {
	if outer.separate {
		outer.lsid = nil
		outer.txnNumber = nil
	}
	switch {
	case outer.unknown || string(outer.namespace) != "admin."+commands || outer.linked && !outer.separate:
		return false
	case (outer.lsid == nil) != (outer.txnNumber == nil) || outer.lsid == nil && b.server.Major < 7:
		return false
	case outer.fromMigrate:
		return true
	}
	var inner entry
	index := -1
	return eachField(list, func(_ []byte, item bsoncore.Value) bool {
		index++
		// Only the applyOps command writes operations that have times and sessions of their own.
		return item.Type == bsoncore.TypeEmbeddedDocument && inner.parse(item.Data) &&
			inner.time.IsZero() && inner.wall == nil && inner.lsid == nil && inner.txnNumber == nil && b.operation(outer, &inner, index)
	})
}

// operation takes one operation, which is the entry itself or has an index in it.
func (b *Builder) operation(outer, e *entry, index int) bool {
	name := b.scope.find(e.namespace)
	switch {
	case name.ddl || e.namespace == nil:
		return false
	case !name.watched || e.fromMigrate:
		return true
	case e.unknown || e.object == nil || outer.wall == nil:
		return false
	case string(e.op) == "n": // it is an event only with o2
		return e.key == nil
	}
	op, key, content := b.interpret(e)
	if op == nil || key == nil || len(key) > mostKeyBytes || e.uuid == nil || b.bytes+len(content) > mostEntryBytes ||
		b.allowed&op.kindOf(outer.lsid != nil) == 0 || needsImage(b.spec, op) {
		return false
	}
	dst := b.room(len(content) + 3*len(key) + len(name.field))
	start, dst := bsoncore.AppendDocumentStart(dst)
	if outer.lsid != nil && (!b.spec.KeyOnly || b.spec.Sessions) {
		dst = append(append(dst, "\x12txnNumber\x00"...), outer.txnNumber...)
		dst = append(append(dst, "\x03lsid\x00"...), outer.lsid...)
	}
	dst, ok := b.token.appendID(dst, outer.time, index, e.uuid, op, key)
	dst = bsoncore.AppendTimestamp(append(append(dst, op.field...), "\x11clusterTime\x00"...), outer.time.T, outer.time.I)
	whole := !b.spec.KeyOnly
	if whole {
		dst = append(append(dst, "\x05collectionUUID\x00"...), e.uuid...)
	}
	dst = append(append(dst, "\x09wallTime\x00"...), outer.wall...)
	if whole && (op == insertion || op == replacement) {
		dst = append(append(dst, "\x03fullDocument\x00"...), content...)
	}
	dst = append(append(append(dst, name.field...), "\x03documentKey\x00"...), key...)
	if ok && whole && op == update {
		dst, ok = b.describer.appendDescription(dst, content)
	}
	dst = rawbson.End(dst, start)
	b.events = append(b.events, slices.Clip(dst))
	b.block = dst[len(dst):]
	b.bytes += len(dst)
	return ok && b.bytes <= mostEntryBytes
}

// interpret returns what an operation is, or nil, with its key and its document or diff.
func (b *Builder) interpret(e *entry) (op *operation, key, content bsoncore.Document) {
	switch string(e.op) {
	case "i":
		if name, id, _, _ := firstField(e.object); e.key == nil && string(name) == "_id" {
			b.key = rawbson.End(rawbson.AppendField(append(b.key[:0], "size"...), name, id), 0)
			return insertion, b.key, e.object
		}
		return insertion, e.key, e.object
	case "d":
		return deletion, e.object, nil
	case "u":
		name, _, rest, _ := firstField(e.object)
		// Releases differ on a document that has a field $v of its own.
		if string(name) == "_id" && eachField(e.object, func(name []byte, _ bsoncore.Value) bool { return string(name) != "$v" }) {
			return replacement, e.key, e.object
		}
		const version2 = "\x10$v\x00\x02\x00\x00\x00"
		name, value, rest, _ := change.NextField(rest)
		if diff, ok := documentOf(value); ok && string(name) == "diff" && len(rest) == 0 && string(e.object[4:4+len(version2)]) == version2 {
			return update, e.key, diff
		}
	}
	return nil, nil, nil
}

// room returns an empty slice that probably has room for an event with so many bytes that vary.
func (b *Builder) room(bytes int) []byte {
	const fixed = 512
	if bytes += fixed; cap(b.block) < bytes {
		b.block = make([]byte, 0, max(bytes, min(max(8*bytes, leastBlock), mostBlock)))
	}
	return b.block
}

// needsImage reports whether the server looks for an image of the document, which the oplog does not hold.
func needsImage(spec source.Spec, op *operation) bool {
	return op == update && (spec.Images || spec.Lookup) || op != insertion && spec.Before
}

// NeedsImages reports whether a stream's updates must all come from the change stream.
func NeedsImages(spec source.Spec) bool { return needsImage(spec, update) }
