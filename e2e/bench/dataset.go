package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// dataset describes the events of a workload.
type dataset struct {
	shape       func(*rand.Rand) bson.D
	count       int
	collections int // one unless set
	arrival     arrival
	transaction int  // inserts in each; none unless set
	hot         int  // the number of documents that take all the updates; each takes one unless set
	rounds      int  // of a measurement of delays: one to warm the JVMs, and others that are pooled
	singly      bool // each insert is a command, and so an oplog entry, of its own
	deltas      bool // updates are published without their documents
	images      bool // the collections store pre-images
	large       bool // the connectors need smaller batches to fit their heap
}

type arrival int

const (
	inserted   arrival = iota // a backlog of inserts
	updated                   // a backlog of one update to each document
	beforehand                // documents for a snapshot
	oneByOne                  // the measurement writes them itself
)

const firstCollection = "orders0"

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
		created := options.CreateCollection()
		if data.images {
			created.SetChangeStreamPreAndPostImages(bson.M{"enabled": true})
		}
		if err := l.db.CreateCollection(ctx, l.names[i], created); err != nil {
			return err
		}
		if b.shards > 0 {
			shard := bson.D{{Key: "shardCollection", Value: l.db.Name() + "." + l.names[i]}, {Key: "key", Value: bson.M{"_id": "hashed"}}}
			if err := b.mongoClient.Database("admin").RunCommand(ctx, shard).Err(); err != nil {
				return err
			}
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
	switch {
	case l.arrival == oneByOne:
		return nil
	case l.arrival == updated:
		return l.update(ctx)
	case l.transaction > 0:
		return l.transact(ctx)
	case l.singly:
		return l.insertSingly(ctx)
	}
	return l.insert(ctx, l.events)
}

func (l *backlog) update(ctx context.Context) error {
	documents := cmp.Or(l.hot, l.events)
	if err := l.insert(ctx, documents); err != nil {
		return err
	}
	l.markStart()
	l.events -= l.events % documents
	for range l.events / documents {
		if _, err := l.first().UpdateMany(ctx, bson.D{}, bson.M{"$set": bson.M{"status": "shipped"}, "$inc": bson.M{"revision": 1}}); err != nil {
			return err
		}
	}
	return nil
}

// insertSingly waits for no journal, which would make the loading take minutes.
func (l *backlog) insertSingly(ctx context.Context) (err error) {
	collection := l.db.Collection(l.names[0], options.Collection().SetWriteConcern(writeconcern.W1()))
	for left := l.events; left > 0 && err == nil; left-- {
		_, err = collection.InsertOne(ctx, l.shape(l.random))
	}
	return err
}

func (l *backlog) transact(ctx context.Context) error {
	return l.db.Client().UseSession(ctx, func(ctx context.Context) (err error) {
		session := mongo.SessionFromContext(ctx)
		for left := l.events; left > 0 && err == nil; left -= l.transaction {
			if err = session.StartTransaction(); err == nil {
				err = cmp.Or(l.insert(ctx, min(left, l.transaction)), session.CommitTransaction(ctx))
			}
		}
		return err
	})
}

// markStart waits for a new second, which is the finest start that every contender takes.
func (l *backlog) markStart() {
	l.since = time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(l.since) + 50*time.Millisecond)
}

// insert takes the collections in turn, a hundred documents at a time.
func (l *backlog) insert(ctx context.Context, documents int) error {
	const turn = 100
	for left := documents / len(l.names); left > 0; left -= turn {
		for _, name := range l.names {
			batch := make([]bson.D, min(left, turn))
			for i := range batch {
				batch[i] = l.shape(l.random)
			}
			if _, err := l.db.Collection(name).InsertMany(ctx, batch, options.InsertMany().SetOrdered(false)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *backlog) first() *mongo.Collection { return l.db.Collection(l.names[0]) }

func (l *backlog) namespace() string { return l.db.Name() + "." + l.names[0] }
