package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// dataset describes the events of a workload.
type dataset struct {
	shape       func(*rand.Rand) bson.D
	count       int
	collections int // one unless set
	arrival     arrival
	large       bool // the connectors need smaller batches to fit their heap
}

type arrival int

const (
	inserted   arrival = iota // a backlog of inserts
	updated                   // a backlog of one update to each document
	beforehand                // documents to copy
	oneByOne                  // the measurement writes them itself
)

// backlog is a dataset in the server.
type backlog struct {
	*dataset
	db     *mongo.Database
	names  []string // of its collections
	events int      // count, scaled
	since  time.Time
	random *rand.Rand
}

// load replaces the current backlog, unless that already holds the dataset.
func (b *bench) load(ctx context.Context, data *dataset) error {
	if b.backlog != nil {
		if b.backlog.dataset == data {
			return nil
		}
		if err := b.backlog.db.Drop(ctx); err != nil {
			return err
		}
	}
	b.backlog = nil
	l := &backlog{dataset: data, db: b.mongoClient.Database(b.newName()), random: rand.New(rand.NewPCG(1, 2))}
	for i := range max(1, data.collections) {
		l.names = append(l.names, fmt.Sprint("orders", i))
		if err := l.db.CreateCollection(ctx, l.names[i]); err != nil {
			return err
		}
	}
	l.events = max(1, int(float64(data.count)*b.scale)/len(l.names)) * len(l.names)
	if err := l.fill(ctx); err != nil {
		return err
	}
	b.backlog = l
	// Left alone, the server would write the data out during a measurement.
	return l.db.Client().Database("admin").RunCommand(ctx, bson.M{"fsync": 1}).Err()
}

func (l *backlog) fill(ctx context.Context) error {
	l.markStart()
	if l.arrival == oneByOne {
		return nil
	}
	if err := l.insert(ctx); err != nil || l.arrival != updated {
		return err
	}
	l.markStart()
	_, err := l.first().UpdateMany(ctx, bson.D{}, bson.M{"$set": bson.M{"status": "shipped"}, "$inc": bson.M{"revision": 1}})
	return err
}

// markStart waits for a new second, which is the finest start that every contender takes.
func (l *backlog) markStart() {
	l.since = time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(l.since) + 50*time.Millisecond)
}

// insert takes the collections in turn, a hundred documents at a time.
func (l *backlog) insert(ctx context.Context) error {
	const turn = 100
	for left := l.events / len(l.names); left > 0; left -= turn {
		for _, name := range l.names {
			batch := make([]bson.D, min(left, turn))
			for i := range batch {
				batch[i] = l.shape(l.random)
			}
			if _, err := l.db.Collection(name).InsertMany(ctx, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *backlog) first() *mongo.Collection { return l.db.Collection(l.names[0]) }

func (l *backlog) namespace() string { return l.db.Name() + "." + l.names[0] }

// order is about 1 KB of BSON: some forty fields of the common types.
func order(r *rand.Rand) bson.D {
	items := make(bson.A, 4)
	for i := range items {
		items[i] = bson.D{
			{Key: "sku", Value: fmt.Sprintf("SKU-%08d", r.IntN(1e8))}, {Key: "name", Value: prose(r, 40)},
			{Key: "quantity", Value: 1 + r.Int32N(9)}, {Key: "price", Value: float64(r.IntN(50_000)) / 100},
		}
	}
	return bson.D{
		{Key: "number", Value: r.Int64N(1e12)}, {Key: "status", Value: "placed"}, {Key: "revision", Value: 1},
		{Key: "placedAt", Value: time.Now()}, {Key: "paid", Value: r.IntN(2) == 0}, {Key: "total", Value: float64(r.IntN(200_000)) / 100},
		{Key: "customer", Value: bson.D{
			{Key: "id", Value: bson.NewObjectID()}, {Key: "name", Value: prose(r, 20)},
			{Key: "email", Value: fmt.Sprintf("c%d@example.com", r.IntN(1e7))},
		}},
		{Key: "address", Value: bson.D{
			{Key: "street", Value: prose(r, 30)}, {Key: "city", Value: prose(r, 12)}, {Key: "zip", Value: fmt.Sprintf("%05d", r.IntN(1e5))},
		}},
		{Key: "items", Value: items}, {Key: "tags", Value: bson.A{prose(r, 8), prose(r, 8), prose(r, 8)}}, {Key: "note", Value: prose(r, 200)},
	}
}

// reading is 70 bytes of BSON with its _id.
func reading(r *rand.Rand) bson.D {
	return bson.D{{Key: "sensor", Value: fmt.Sprintf("s-%06d", r.IntN(1e6))}, {Key: "at", Value: time.Now()}, {Key: "value", Value: r.Float64()}}
}

func article(size int) func(*rand.Rand) bson.D {
	return func(r *rand.Rand) bson.D {
		return bson.D{{Key: "title", Value: prose(r, 40)}, {Key: "body", Value: prose(r, size)}}
	}
}

// vocabulary makes text that compresses about as well as real text.
var vocabulary = func() (words [4096]string) {
	r := rand.New(rand.NewPCG(3, 4))
	for i := range words {
		for range 2 + r.IntN(8) {
			words[i] += string('a' + rune(r.IntN(26)))
		}
	}
	return words
}()

func prose(r *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(vocabulary[r.IntN(1+r.IntN(len(vocabulary)))])
		text.WriteByte(' ')
	}
	return text.String()[:size]
}
