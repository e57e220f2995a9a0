package harness

import (
	"context"
	crypto "crypto/rand"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Write is one change that MongoDB acknowledged.
type Write struct {
	ID      int64
	Op      string // insert, update, replace, delete, or Arrival
	Version int64  // the document's field v afterwards; 0 after a delete
}

// Key returns the key that the write's record must have.
func (w Write) Key() string { return fmt.Sprintf(`{"_id":%d}`, w.ID) }

// Writer changes one collection and remembers how. Its documents are
// {_id, v, pad}: ids count from 1 and are never reused, and v is new with each write.
type Writer struct {
	Collection *mongo.Collection
	Topic      string // where Check looks; the default topic unless changed
	Padding    int    // bytes of random text in each document
	Random     *rand.Rand

	s       *Scenario
	mutex   sync.Mutex // held for a whole batch, so that writes is in the server's order
	writes  []Write
	live    []int64
	lastID  int64
	version int64
	drops   int // drops, and renames from or onto the collection
}

// Writer returns a writer for a collection of the scenario's database.
func (s *Scenario) Writer(collection string) *Writer {
	return &Writer{s: s, Collection: s.DB.Collection(collection), Topic: s.NS(collection), Random: rand.New(rand.NewPCG(1, 2))}
}

// Insert adds count documents.
func (w *Writer) Insert(count int) {
	w.s.T.Helper()
	Must(w.s.T, w.write(w.s.T.Context(), count, w.insert))
}

// Mix makes count inserts, updates, replaces and deletes, with several changes to most documents.
func (w *Writer) Mix(count int) {
	w.s.T.Helper()
	Must(w.s.T, w.write(w.s.T.Context(), count, w.pick))
}

// Transaction inserts a document and updates it so many times, all at one cluster time.
func (w *Writer) Transaction(updates int) {
	w.s.T.Helper()
	Must(w.s.T, w.Collection.Database().Client().UseSession(w.s.T.Context(), func(ctx context.Context) error {
		session := mongo.SessionFromContext(ctx)
		if err := session.StartTransaction(); err != nil {
			return err
		}
		if err := w.write(ctx, 1, w.insert); err != nil {
			return err
		}
		if err := w.write(ctx, updates, func() Write { return w.next("update", w.lastID) }); err != nil {
			return err
		}
		return session.CommitTransaction(ctx)
	}))
}

// Background goes on mixing, at up to 200 writes a second, until stop is called.
func (w *Writer) Background() (stop func()) {
	ctx, cancel := context.WithCancel(w.s.T.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for tick := time.Tick(25 * time.Millisecond); ctx.Err() == nil; <-tick {
			// A batch is never cancelled by stop, or its outcome would be unknown.
			if err := w.write(w.s.T.Context(), 5, w.pick); err != nil {
				if w.s.T.Context().Err() == nil {
					w.s.T.Errorf("write in the background: %v", err)
				}
				return
			}
		}
	})
	stop = func() {
		cancel()
		writing.Wait()
	}
	w.s.T.Cleanup(stop)
	return stop
}

// Writes returns what has been written so far.
func (w *Writer) Writes() []Write {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Clone(w.writes)
}

func (w *Writer) write(ctx context.Context, count int, choose func() Write) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	perBatch := max(1, (8<<20)/(w.Padding+1024))
	for ; count > 0; count -= perBatch {
		writes, models := make([]Write, min(count, perBatch)), []mongo.WriteModel(nil)
		for i := range writes {
			writes[i] = choose()
			models = append(models, w.model(writes[i]))
		}
		if _, err := w.Collection.BulkWrite(ctx, models); err != nil {
			return err
		}
		w.writes = append(w.writes, writes...)
	}
	return nil
}

func (w *Writer) insert() Write {
	w.lastID++
	w.live = append(w.live, w.lastID)
	return w.next("insert", w.lastID)
}

func (w *Writer) pick() Write {
	dice := w.Random.IntN(10)
	if dice < 3 || len(w.live) == 0 {
		return w.insert()
	}
	at := w.Random.IntN(len(w.live))
	id := w.live[at]
	switch dice {
	case 3:
		w.live = slices.Delete(w.live, at, at+1)
		return Write{ID: id, Op: "delete"}
	case 4:
		return w.next("replace", id)
	default:
		return w.next("update", id)
	}
}

func (w *Writer) next(op string, id int64) Write {
	w.version++
	return Write{ID: id, Op: op, Version: w.version}
}

func (w *Writer) model(write Write) mongo.WriteModel {
	filter := bson.M{"_id": write.ID}
	switch write.Op {
	case "insert":
		return mongo.NewInsertOneModel().SetDocument(w.document(write))
	case "replace":
		return mongo.NewReplaceOneModel().SetFilter(filter).SetReplacement(w.document(write))
	case "update":
		return mongo.NewUpdateOneModel().SetFilter(filter).SetUpdate(bson.M{"$set": bson.M{"v": write.Version}})
	default:
		return mongo.NewDeleteOneModel().SetFilter(filter)
	}
}

func (w *Writer) document(write Write) bson.D {
	noise := make([]byte, w.Padding/2)
	_, _ = crypto.Read(noise)
	return bson.D{{Key: "_id", Value: write.ID}, {Key: "v", Value: write.Version}, {Key: "pad", Value: hex.EncodeToString(noise)}}
}
