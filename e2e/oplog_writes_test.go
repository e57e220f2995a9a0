//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/e2e/harness"
	"tailrace/internal/extjson/bsontest"
)

// oplogWriter makes random writes. Those to the collections plain1 and plain2 are
// all of the kinds that are built from the oplog. Those to others may be anything.
type oplogWriter struct {
	scene
	random    *rand.Rand
	documents map[string][]bson.D // by collection: what was last written whole, with its _id first
}

func newOplogWriter(s scene, seed uint64) *oplogWriter {
	for _, name := range []string{"plain1", "plain2", "odd"} {
		s.do(`{"create":%q}`, name)
	}
	return &oplogWriter{s, rand.New(rand.NewPCG(seed, 0)), map[string][]bson.D{}}
}

func oneOf[T any](w *oplogWriter, from ...T) T { return from[w.random.IntN(len(from))] }

func asRaw(value bsoncore.Value) bson.RawValue {
	return bson.RawValue{Type: bson.Type(value.Type), Value: value.Data}
}

// id returns an _id of one of the common types.
func (w *oplogWriter) id(depth int) any {
	number := w.random.Int64() >> w.random.IntN(64) * oneOf[int64](w, 1, -1)
	switch w.random.IntN(10 + 3*min(depth, 1)) {
	case 0:
		return int32(number)
	case 1:
		return number
	case 2:
		return float64(number >> 1)
	case 3:
		return bsontest.Text().Example(w.random.Int())
	case 4:
		return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: fmt.Appendf(nil, "%016x", w.random.Uint64())}
	case 5:
		return bson.Binary{Data: fmt.Append(nil, number)}
	case 6:
		return bson.DateTime(number)
	case 7:
		return oneOf[any](w, nil, true, false, bson.Timestamp{T: w.random.Uint32(), I: 1})
	case 8, 9:
		return bson.NewObjectID()
	}
	id := bson.D{}
	for i := range w.random.IntN(8) {
		id = append(id, bson.E{Key: fmt.Sprint("é", i), Value: oneOf(w, w.id(depth-1), w.id(0), any(bson.A{w.id(depth - 1), w.id(0)}))})
	}
	return id
}

func (w *oplogWriter) name() string {
	return oneOf(w, "a", "d", "i", "l", "s", "u", "sa", "0", "1", "01", "12", "a.b", "a.0", ".", "é", "$x")
}

func (w *oplogWriter) value(depth int) any {
	switch kind := w.random.IntN(6); {
	case depth > 0 && kind < 2:
		return w.fields(depth - 1)
	case depth > 0 && kind < 4:
		items := bson.A{}
		for range w.random.IntN(oneOf(w, 4, 4, 13)) {
			items = append(items, w.value(depth-1))
		}
		return items
	case kind == 4: // so that a diff is smaller than what it changes, and the server prefers it
		return strings.Repeat("x", 100)
	}
	return asRaw(bsontest.Values(1).Example(w.random.Int()))
}

func (w *oplogWriter) fields(depth int) bson.D {
	fields := bson.D{}
	for range w.random.IntN(6) {
		fields = withField(fields, w.name(), w.value(depth))
	}
	return fields
}

func withField(fields bson.D, name string, value any) bson.D {
	if slices.ContainsFunc(fields, func(field bson.E) bool { return field.Key == name }) {
		return fields
	}
	return append(fields, bson.E{Key: name, Value: value})
}

// changed returns a value with a few changes at any depth.
func (w *oplogWriter) changed(value any) any {
	switch value := value.(type) {
	case bson.D:
		fields := bson.D{}
		for _, field := range value {
			if w.random.IntN(8) > 0 {
				fields = append(fields, bson.E{Key: field.Key, Value: w.changed(field.Value)})
			}
		}
		if w.random.IntN(4) == 0 {
			fields = withField(fields, w.name(), w.value(1))
		}
		return fields
	case bson.A:
		items := bson.A{}
		for _, item := range value[:oneOf(w, len(value), len(value), max(0, len(value)-1))] {
			items = append(items, w.changed(item))
		}
		if w.random.IntN(6) == 0 {
			items = append(items, w.value(1))
		}
		return items
	}
	if w.random.IntN(8) == 0 {
		return w.value(1)
	}
	return value
}

func withID(id any, fields bson.D) bson.D {
	return append(bson.D{{Key: "_id", Value: id}, {Key: "padding", Value: strings.Repeat("p", 300)}}, fields...)
}

func (w *oplogWriter) document(collection string, id any) bson.D {
	document := withID(id, w.fields(3))
	w.documents[collection] = append(w.documents[collection], document)
	return document
}

// plain makes one write, which may be a transaction.
func (w *oplogWriter) plain() {
	if w.random.IntN(8) > 0 {
		w.tolerate(w.write(w.t.Context(), oneOf(w, "plain1", "plain2")))
		return
	}
	w.transact(func(ctx context.Context) (err error) {
		for left := 1 + w.random.IntN(6); left > 0 && err == nil; left-- {
			err = w.write(ctx, oneOf(w, "plain1", "plain2"))
		}
		return err
	})
}

func (w *oplogWriter) transact(writes func(context.Context) error) {
	w.tolerate(w.Mongo.UseSession(w.t.Context(), func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, writes(ctx) })
		return err
	}))
}

// tolerate passes over a write that the server refuses, as it does a second document with one _id.
func (w *oplogWriter) tolerate(err error) {
	w.t.Helper()
	if _, refused := errors.AsType[mongo.ServerError](err); !refused && !errors.Is(err, mongo.ErrNoDocuments) {
		harness.Must(w.t, err)
	}
}

func (w *oplogWriter) write(ctx context.Context, name string) (err error) {
	collection, known := w.DB.Collection(name), w.documents[name]
	if len(known) == 0 || w.random.IntN(4) == 0 {
		batch := make([]bson.D, oneOf(w, 1, 1, 1, 2, 5))
		for i := range batch {
			batch[i] = w.document(name, w.id(2))
		}
		if w.random.IntN(3) == 0 { // the driver makes every other write retryable
			return w.DB.RunCommand(ctx, bson.D{{Key: "insert", Value: name}, {Key: "documents", Value: batch}}).Err()
		}
		_, err = collection.InsertMany(ctx, batch)
		return err
	}
	chosen := &known[len(known)-1-w.random.IntN(min(len(known), 20))]
	id := (*chosen)[0].Value
	byID := bson.M{"_id": id}
	switch w.random.IntN(14) {
	case 0:
		_, err = collection.DeleteOne(ctx, byID)
	case 1:
		_, err = collection.ReplaceOne(ctx, byID, withID(id, bson.D{{Key: "a", Value: w.value(2)}}), options.Replace().SetUpsert(true))
	case 2:
		_, err = collection.UpdateOne(ctx, byID, bson.M{"$set": bson.M{"o.0.k": w.value(2)}, "$push": bson.M{"list": w.value(1)}, "$unset": bson.M{w.name(): 1}})
	case 3:
		after := options.FindOneAndUpdate().SetReturnDocument(oneOf(w, options.Before, options.After))
		err = collection.FindOneAndUpdate(ctx, byID, bson.M{"$inc": bson.M{"n": 1}, "$rename": bson.M{"a": "b"}}, after).Err()
	case 4:
		err = collection.FindOneAndDelete(ctx, byID).Err()
	case 5:
		some := bson.M{"i": bson.M{"$type": "string"}}
		_, err = collection.UpdateMany(ctx, some, bson.M{"$inc": bson.M{"n": 1}})
		if err == nil {
			_, err = collection.DeleteMany(ctx, some)
		}
	default: // the server works out the diff
		*chosen = withID(id, w.changed((*chosen)[2:]).(bson.D))
		_, err = collection.UpdateOne(ctx, byID, bson.A{bson.M{"$replaceWith": bson.M{"$literal": *chosen}}})
	}
	return err
}

// oddWrites are those that the change stream may have to deal with.
var oddWrites = []func(w *oplogWriter, odd *mongo.Collection){
	func(w *oplogWriter, _ *mongo.Collection) {
		ids := slices.Concat(bsontest.IDClasses()...)
		for range 10 {
			w.insertOdd(oneOf(w, asRaw(oneOf(w, ids...)), asRaw(bsontest.Values(2).Example(w.random.Int()))))
			w.tolerate(w.write(w.t.Context(), "odd"))
		}
	},
	func(w *oplogWriter, _ *mongo.Collection) {
		w.insertOdd(oneOf[any](w, int64(math.MinInt64), bson.Binary{Data: make([]byte, 254+w.random.IntN(3))}, noise(5000),
			bson.M{"many": slices.Repeat(bson.A{int64(w.random.Int32())}, 500+w.random.IntN(10))}))
	},
	func(w *oplogWriter, odd *mongo.Collection) {
		id := bson.NewObjectID()
		w.insertOdd(id)
		unnumbered := bson.RawValue{Type: bson.TypeArray, Value: bsontest.Parse(`{"x":1,"x":[2]}`)}
		for _, update := range []any{
			bson.M{"$set": bson.M{"list": unnumbered}},
			bson.M{"$set": bson.M{"inner": bson.M{"list": unnumbered}}},
			bson.A{bson.M{"$replaceWith": bson.M{"$setField": bson.M{"field": "", "input": "$$ROOT", "value": 1}}}},
		} {
			_, err := odd.UpdateByID(w.t.Context(), id, update)
			w.tolerate(err)
		}
	},
	func(w *oplogWriter, _ *mongo.Collection) {
		w.do(`{"createIndexes":"odd","indexes":[{"key":{"k":1},"name":"k"}]}`)
		w.do(`{"dropIndexes":"odd","index":"k"}`)
	},
	func(w *oplogWriter, _ *mongo.Collection) {
		w.do(`{"create":"view","viewOn":"odd"}`)
		w.do(`{"drop":"view"}`)
	},
	func(w *oplogWriter, _ *mongo.Collection) {
		w.do(`{"create":"series","timeseries":{"timeField":"t"}}`)
		w.do(`{"insert":"series","documents":[{"t":{"$date":"2026-01-01T00:00:00Z"}}]}`)
		w.do(`{"drop":"series"}`)
	},
	func(w *oplogWriter, _ *mongo.Collection) { // the copies are marked fromMigrate
		w.do(`{"insert":"capped","documents":[{},{},{}]}`)
		w.do(`{"convertToCapped":"capped","size":4096}`)
		w.do(`{"drop":"capped"}`)
	},
	func(w *oplogWriter, _ *mongo.Collection) {
		w.do(`{"aggregate":"odd","pipeline":[{"$limit":3},{"$out":"copy"}],"cursor":{}}`)
	},
	func(w *oplogWriter, _ *mongo.Collection) {
		w.transact(func(ctx context.Context) error {
			_, err := w.DB.Collection(fmt.Sprint("new", w.random.Int32())).InsertOne(ctx, bson.M{})
			return err
		})
	},
	func(w *oplogWriter, _ *mongo.Collection) {
		insert := fmt.Sprintf(`{"op":"i","ns":%q,"o":{"_id":"%d"}}`, w.NS("odd"), w.random.Int64())
		w.doIn("admin", `{"applyOps":[%s]}`, insert)
	},
}

func (w *oplogWriter) odd() { oneOf(w, oddWrites...)(w, w.DB.Collection("odd")) }

func (w *oplogWriter) insertOdd(id any) {
	_, err := w.DB.Collection("odd").InsertOne(w.t.Context(), w.document("odd", id))
	w.tolerate(err)
}
