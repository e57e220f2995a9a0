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

// errCrowded ends a transaction whose documents have turned out too large for one.
var errCrowded = errors.New("too many bytes for one transaction")

// writePart sends commands built from raw BSON, which the driver only copies.
func (l *lane) writePart(ctx context.Context, p *part) error {
	if err := l.load(ctx, p); err != nil {
		return err
	}
	w, err := p.writes()
	if err != nil {
		return err
	}
	if len(w.deletes) > 0 {
		statement := bsoncore.NewDocumentBuilder().AppendDocument("q", source.IDIn(w.deletes)).AppendInt32("limit", 0).Build()
		if _, err := l.send(ctx, p, command("delete", p, "deletes", []bsoncore.Document{statement}, len(statement), appendWhole)); err != nil {
			return err
		}
	}
	if len(w.updates) > 0 {
		size := 0
		for _, u := range w.updates {
			size += len(u.id.Data) + len(u.change) + 40
		}
		found, err := l.send(ctx, p, w.permit(p, command("update", p, "updates", w.updates, size, appendUpdate)))
		if err != nil {
			return err
		}
		if w.strict && found < int64(len(w.updates)) {
			return errMisfit // a careful attempt finds out which
		}
	}
	if len(w.inserts) > 0 {
		size := 0
		for _, document := range w.inserts {
			size += len(document)
		}
		_, err = l.send(ctx, p, w.permit(p, command("insert", p, "documents", w.inserts, size, appendWhole)))
	}
	return err
}

// command returns an unfinished write command, whose items take about size bytes.
func command[Item any](verb string, p *part, list string, items []Item, size int, add func([]byte, Item) []byte) []byte {
	_, dst := bsoncore.AppendDocumentStart(make([]byte, 0, size+8*len(items)+512))
	dst = bsoncore.AppendStringElement(dst, verb, p.Target.Collection)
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
	if dst = bsoncore.AppendDocumentElement(dst, "u", u.change); u.upsert {
		dst = bsoncore.AppendBooleanElement(dst, "upsert", true)
	}
	return rawbson.End(dst, start)
}

// permit has the target take documents as they are. Both flags are sent only
// where needed: one takes a privilege, and older servers lack the other.
func (w writes) permit(p *part, command []byte) []byte {
	if p.Definition.Validated {
		command = bsoncore.AppendBooleanElement(command, "bypassDocumentValidation", true)
	}
	if w.emptyStamp {
		command = bsoncore.AppendBooleanElement(command, "bypassEmptyTsReplacement", true)
	}
	return command
}

// send finishes a command, and returns how many documents it found or made.
// Without the UUID, a write would make a dropped collection anew.
func (l *lane) send(ctx context.Context, p *part, command []byte) (int64, error) {
	if uuid, known := l.target.byUUID(l.uuids[p.collection]); known {
		command = bsoncore.AppendBinaryElement(command, "collectionUUID", uuid.Subtype, uuid.Data)
	}
	reply, err := l.target.Driver().Database(p.Target.Database).RunCommand(ctx, bson.Raw(rawbson.End(command, 0))).Raw()
	if hasCode(err, codeOtherUUID) {
		return 0, displaced{p.Source}
	}
	count, _ := reply.Lookup("n").AsInt64OK()
	return count, tidy(err, p.Target)
}

// load reads the stored documents that histories depend on, and learns how many make a transaction.
func (l *lane) load(ctx context.Context, p *part) error {
	var ids []bsoncore.Value
	wanted := map[string]*history{}
	for _, h := range p.histories {
		if h.load {
			ids, wanted[string(format.AppendIdentity(nil, h.id()))] = append(ids, h.id()), h
		}
	}
	if len(ids) == 0 {
		return nil
	}
	cursor, err := l.target.collection(p.Target).Find(ctx, bson.Raw(source.IDIn(ids)), options.Find().SetBatchSize(int32(len(ids)+1)))
	if err != nil {
		return tidy(err, p.Target)
	}
	defer func() { _ = cursor.Close(ctx) }()
	size, identity := 1, []byte(nil)
	for cursor.Next(ctx) {
		document := bsoncore.Document(cursor.Current) // the driver never reuses a reply
		if size += len(document); size > 2*mostBytes && len(ids) > 1 {
			l.loads = min(len(ids)/2, max(1, mostBytes/len(document)))
			return errCrowded
		}
		identity = format.AppendIdentity(identity[:0], document.Lookup("_id"))
		h := wanted[string(identity)]
		if h == nil {
			return fmt.Errorf("%w: the collation of %s holds its _id equal to the stored %.200s, and the two keys have no order "+
				"unless the topic has one partition", errMisfit, p.Target, identity)
		}
		h.stored = document
	}
	l.loads = max(1, min(len(ids)*mostBytes/size, 8*max(l.loads, len(ids)), mostRecords))
	return tidy(cursor.Err(), p.Target)
}
