package main

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/stack"
)

type contender struct {
	name     string
	peer     bool     // runs on Kafka Connect
	settings []string // Tailrace's, beyond its defaults
	start    func(context.Context, *trial) error
}

const useTLS = "KAFKA_TLS=true"

var (
	tailrace   = contender{name: "tailrace", start: startTailrace}
	bareCursor = contender{name: "cursor", start: startCursor}
)

func variant(name string, settings ...string) contender {
	return contender{name: "tailrace-" + name, settings: settings, start: startTailrace}
}

func startTailrace(_ context.Context, t *trial) error {
	t.process = t.command("run")
	if err := t.process.Launch(); err != nil {
		return err
	}
	t.stop = t.process.Stop
	return nil
}

// command prepares the binary. Only the trial's addresses and its start differ from the defaults.
func (t *trial) command(args ...string) *stack.Process {
	settings := []string{
		"NAME=" + t.name, "MONGO_URI=" + t.mongo.URI, "KAFKA_BROKERS=" + strings.Join(t.kafka.Brokers(), ","),
		"WATCH=" + t.backlog.namespace(), "TOPIC=" + t.name + ".{db}.{collection}",
	}
	if len(t.backlog.names) > 1 {
		settings = append(settings, "WATCH="+t.backlog.db.Name()+".*")
	}
	if slices.Contains(t.contender.settings, useTLS) {
		settings = append(settings, "KAFKA_BROKERS="+strings.Join(t.kafka.Listener(tlsListener), ","), "KAFKA_TLS_CA="+t.authority.File)
	}
	if t.backlog.arrival != beforehand {
		settings = append(settings, "START_AT="+t.backlog.since.Format(time.RFC3339))
	}
	if t.backlog.arrival == updated {
		settings = append(settings, "FULL_DOCUMENT=lookup")
	}
	process, _ := stack.Product(t.binary, t.dir, slices.Concat(settings, t.settings, t.contender.settings), args...)
	return process
}

// startCursor reads the events and throws them away, which shows what the
// server can deliver on one cursor. It reads updates without their documents.
func startCursor(ctx context.Context, t *trial) error {
	ctx, t.stop = context.WithCancel(ctx)
	cursor, err := t.backlog.open(ctx)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	var read atomic.Int64
	t.progress = func(context.Context) (int64, error) { return read.Load(), context.Cause(ctx) }
	go func() {
		defer cursor.Close(context.WithoutCancel(ctx))
		for read.Load() < int64(t.backlog.events) && cursor.Next(ctx) {
			read.Add(1)
		}
		if err := cursor.Err(); err != nil {
			fail(err)
		}
	}()
	return nil
}

func (l *backlog) open(ctx context.Context) (*mongo.Cursor, error) {
	if l.arrival == beforehand {
		return l.first().Find(ctx, bson.D{})
	}
	aggregate := l.first().Aggregate
	if len(l.names) > 1 {
		aggregate = l.db.Aggregate
	}
	stream := bson.M{"$changeStream": bson.M{"startAtOperationTime": bson.Timestamp{T: uint32(l.since.Unix())}}}
	return aggregate(ctx, bson.A{stream}, options.Aggregate().SetBatchSize(4000))
}
