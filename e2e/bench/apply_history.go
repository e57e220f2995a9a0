package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format"
)

// A pattern is a cycle of inserts, updates and deletes.
const (
	onlyInserts = "i"
	mixed       = "iuiuiuduiu"
)

// history is the changes that every sink is given.
type history struct {
	namespace change.Namespace
	changes   []sinkChange
	survivors int64
}

type sinkChange struct {
	kind      byte
	id        bson.ObjectID
	partition int
	document  bson.Raw // afterwards
	set       bson.Raw // of an update
}

// newHistory updates and deletes documents at random, so that few changes to one
// share a batch. Every other update is of a nested field.
func newHistory(data *backlog, pattern string, partitions int) *history {
	h := &history{namespace: change.Namespace{Database: data.db.Name(), Collection: data.names[0]}}
	random := rand.New(rand.NewPCG(1, 2))
	var live []sinkChange
	for i := range data.events {
		c := sinkChange{kind: pattern[i%len(pattern)]}
		if c.kind == 'i' {
			c.id = bson.NewObjectID()
			c.document = marshal(append(bson.D{{Key: "_id", Value: c.id}}, data.shape(random)...))
			live = append(live, c)
		} else if at := random.IntN(len(live)); c.kind == 'd' {
			c.id = live[at].id
			live[at] = live[len(live)-1]
			live = live[:len(live)-1]
		} else {
			c.id = live[at].id
			c.document = slices.Clone(live[at].document)
			// Both new values have the size of the old, and are written in place.
			bsoncore.AppendInt32(c.document.Lookup("revision").Value[:0], int32(i))
			set := bson.D{{Key: "revision", Value: int32(i)}}
			if random.IntN(2) == 0 {
				zip := fmt.Sprintf("%05d", random.IntN(1e5))
				bsoncore.AppendString(c.document.Lookup("address", "zip").Value[:0], zip)
				set = append(set, bson.E{Key: "address.zip", Value: zip})
			}
			live[at] = c
			c.set = marshal(set)
		}
		c.partition = int(c.id[11]) % partitions
		h.changes = append(h.changes, c)
	}
	h.survivors = int64(len(live))
	return h
}

func marshal(document bson.D) bson.Raw {
	raw, _ := bson.Marshal(document)
	return raw
}

// ended reports whether each partition's last change shows. Debezium's sink wraps the key in the _id.
func (h *history) ended(ctx context.Context, target *mongo.Collection) (bool, error) {
	seen := map[int]bool{}
	for _, c := range slices.Backward(h.changes[max(0, len(h.changes)-1000):]) {
		if seen[c.partition] {
			continue
		}
		filter, want := bson.M{"_id": bson.M{"$in": bson.A{c.id, bson.M{"id": c.id.Hex()}}}}, int64(0)
		seen[c.partition] = true
		if c.kind != 'd' {
			filter["revision"] = c.document.Lookup("revision")
			want = 1
		}
		if got, err := target.CountDocuments(ctx, filter); err != nil || got != want {
			return false, err
		}
	}
	return true, nil
}

func (c sinkChange) model() mongo.WriteModel {
	switch filter := (bson.D{{Key: "_id", Value: c.id}}); c.kind {
	case 'i':
		return mongo.NewInsertOneModel().SetDocument(c.document)
	case 'u':
		return mongo.NewUpdateOneModel().SetFilter(filter).SetUpdate(bson.D{{Key: "$set", Value: c.set}})
	default:
		return mongo.NewDeleteOneModel().SetFilter(filter)
	}
}

// A spelling makes the record of a history's nth change.
type spelling func(h *history, n int) *kgo.Record

func (h *history) publish(ctx context.Context, t *trial, spell spelling) error {
	producer, err := t.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.DefaultProduceTopic(t.topics[0]))
	if err != nil {
		return err
	}
	defer producer.Close()
	outcome := kgo.AbortingFirstErrPromise(producer)
	for n, c := range h.changes {
		record := spell(h, n)
		record.Partition = int32(c.partition)
		producer.Produce(ctx, record, outcome.Promise())
	}
	return outcome.Err()
}

// asBSONEvent is a record as the bridge writes it. MongoDB's sink reads the same value.
func asBSONEvent(h *history, n int) *kgo.Record {
	c, at := h.changes[n], bson.Timestamp{T: uint32(h.changes[0].id.Timestamp().Unix()), I: uint32(n + 1)}
	op := map[byte]string{'i': "insert", 'u': "update", 'd': "delete"}[c.kind]
	token := fmt.Sprintf("%s%0150X", change.At(at), c.id[:])
	event := bson.D{{Key: "_id", Value: bson.M{"_data": token}}, {Key: "operationType", Value: op}, {Key: "clusterTime", Value: at},
		{Key: "wallTime", Value: c.id.Timestamp()}, {Key: "collectionUUID", Value: bson.Binary{Subtype: bson.TypeBinaryUUID, Data: make([]byte, 16)}},
		{Key: "ns", Value: bson.M{"db": h.namespace.Database, "coll": h.namespace.Collection}}, {Key: "documentKey", Value: bson.M{"_id": c.id}}}
	switch c.kind {
	case 'i':
		event = append(event, bson.E{Key: "fullDocument", Value: c.document})
	case 'u':
		event = append(event, bson.E{Key: "updateDescription", Value: bson.M{"updatedFields": c.set, "removedFields": bson.A{}, "truncatedArrays": bson.A{}}})
	}
	return &kgo.Record{Key: fmt.Appendf(nil, `{"_id":{"$oid":%q}}`, c.id.Hex()), Value: marshal(event), Headers: []kgo.RecordHeader{
		{Key: format.HeaderOp, Value: []byte(op)}, {Key: format.HeaderNamespace, Value: []byte(h.namespace.String())}, {Key: format.HeaderPosition, Value: []byte(token)}}}
}

func asCanonicalEvent(h *history, n int) *kgo.Record {
	record := asBSONEvent(h, n)
	record.Value, _, _ = extjson.Canonical.AppendDocument(nil, record.Value)
	return record
}

// asDebeziumRow is a relational source's envelope, the only one that Debezium's sink takes. It knows no deltas.
func asDebeziumRow(h *history, n int) *kgo.Record {
	c := h.changes[n]
	envelope := bson.D{{Key: "op", Value: map[byte]string{'i': "c", 'u': "u", 'd': "d"}[c.kind]}}
	if c.kind != 'd' {
		fields, _ := bsoncore.Document(c.document).Elements()
		envelope = append(envelope, bson.E{Key: "after", Value: bson.Raw(bsoncore.BuildDocument(nil, c.document[4+len(fields[0]):len(c.document)-1]))})
	}
	value, _, _ := extjson.Plain.AppendDocument(nil, bsoncore.Document(marshal(envelope)))
	return &kgo.Record{Key: fmt.Appendf(nil, `{"id":%q}`, c.id.Hex()), Value: value}
}
