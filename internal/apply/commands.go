package apply

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/source"
)

// errTooLarge ends a transaction whose documents have turned out too large for one.
var errTooLarge = errors.New("too many bytes for one transaction")

// write sends commands built from raw BSON, which the driver only copies.
func (t target) write(ctx context.Context, p *part) error {
	w, err := p.writes()
	if err != nil {
		return err
	}
	if len(w.deletes) > 0 {
		statement := bsoncore.NewDocumentBuilder().AppendDocument("q", source.IDIn(w.deletes)).AppendInt32("limit", 0).Build()
		if _, err := t.send(ctx, p.collection, command("delete", p, "deletes", []bsoncore.Document{statement}, len(statement), appendWhole)); err != nil {
			return err
		}
	}
	if len(w.updates) > 0 {
		size := 0
		for _, u := range w.updates {
			size += len(u.id.Data) + len(u.change) + 40
		}
		found, err := t.send(ctx, p.collection, w.permit(p, command("update", p, "updates", w.updates, size, appendUpdate)))
		if err != nil {
			return err
		}
		if w.strict && found < int64(len(w.updates)) {
			return errMismatch // an attempt that overwrites finds out which
		}
	}
	if len(w.inserts) > 0 {
		size := 0
		for _, document := range w.inserts {
			size += len(document)
		}
		_, err = t.send(ctx, p.collection, w.permit(p, command("insert", p, "documents", w.inserts, size, appendWhole)))
	}
	return err
}

// command returns an unfinished write command, whose items take about size bytes.
func command[Item any](verb string, p *part, list string, items []Item, size int, add func([]byte, Item) []byte) []byte {
	_, dst := bsoncore.AppendDocumentStart(make([]byte, 0, size+8*len(items)+512))
	dst = bsoncore.AppendStringElement(dst, verb, p.collection.Target.Collection)
	start, dst := bsoncore.AppendArrayElementStart(dst, list)
	for i, item := range items {
		dst = add(append(strconv.AppendInt(append(dst, byte(bsoncore.TypeEmbeddedDocument)), int64(i), 10), 0), item)
	}
	return rawbson.End(dst, start)
}

func appendWhole(dst []byte, document bsoncore.Document) []byte { return append(dst, document...) }

func appendUpdate(dst []byte, u update) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	filter, dst := bsoncore.AppendDocumentElementStart(dst, "q")
	dst = rawbson.End(bsoncore.AppendValueElement(dst, "_id", u.id), filter)
	dst = bsoncore.AppendDocumentElement(dst, "u", u.change)
	if u.upsert {
		dst = bsoncore.AppendBooleanElement(dst, "upsert", true)
	}
	return rawbson.End(dst, start)
}

// permit has the target take documents as they are. Both flags are sent only
// where needed: one takes a privilege, and older servers lack the other.
func (w writes) permit(p *part, command []byte) []byte {
	if p.collection.Definition.Validated {
		command = bsoncore.AppendBooleanElement(command, "bypassDocumentValidation", true)
	}
	if w.emptyStamp {
		command = bsoncore.AppendBooleanElement(command, "bypassEmptyTsReplacement", true)
	}
	return command
}

// send finishes a command, and returns how many documents it found or made.
// Without the UUID, a write would make a dropped collection anew.
func (t target) send(ctx context.Context, c *collection, command []byte) (int64, error) {
	if uuid, known := t.byUUID(c.TargetUUID); known {
		command = bsoncore.AppendBinaryElement(command, "collectionUUID", uuid.Subtype, uuid.Data)
	}
	reply, err := t.client.Driver().Database(c.Target.Database).RunCommand(ctx, bson.Raw(rawbson.End(command, 0))).Raw()
	if hasCode(err, codeOtherUUID) {
		return 0, targetReplaced{c.Source}
	}
	count, _ := reply.Lookup("n").AsInt64OK()
	return count, commandError(err, c.Target)
}

// load reads the stored documents that a part's changes depend on. It returns how
// many to read for a transaction from now on, in the place of limit.
func (t target) load(ctx context.Context, p *part, limit int) (int, error) {
	var ids []bsoncore.Value
	wanted := map[string]*documentChanges{}
	for _, d := range p.documents {
		if d.load {
			d.stored = nil // the transaction may be a repeat
			ids = append(ids, d.id())
			wanted[string(format.AppendIdentity(nil, d.id()))] = d
		}
	}
	if len(ids) == 0 {
		return limit, nil
	}
	name := p.collection.Target
	cursor, err := t.collection(name).Find(ctx, bson.Raw(source.IDIn(ids)), options.Find().SetBatchSize(int32(len(ids)+1)))
	if err != nil {
		return limit, commandError(err, name)
	}
	defer func() { _ = cursor.Close(ctx) }()
	size, identity := 1, []byte(nil)
	for cursor.Next(ctx) {
		document := bsoncore.Document(cursor.Current) // the driver never reuses a reply
		size += len(document)
		if size > 2*maxBytes && len(ids) > 1 {
			return min(len(ids)/2, max(1, maxBytes/len(document))), errTooLarge
		}
		identity = format.AppendIdentity(identity[:0], document.Lookup("_id"))
		d := wanted[string(identity)]
		if d == nil {
			return limit, fmt.Errorf("%w: the collation of %s holds its _id equal to the stored %.200s, and the two keys have no order "+
				"unless the topic has one partition", errMismatch, name, identity)
		}
		d.stored = document
	}
	return max(1, min(len(ids)*maxBytes/size, 8*max(limit, len(ids)), maxRecords)), commandError(cursor.Err(), name)
}
