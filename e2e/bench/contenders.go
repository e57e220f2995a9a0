package main

import (
	"cmp"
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
	binary   string   // of another build of Tailrace, or ""
	start    func(context.Context, *trial) error
}

// These settings need others, which only a trial knows.
const (
	useTLS     = "KAFKA_TLS=true"
	useAvro    = "ENCODING=avro"
	useOutbox  = "FORMAT=outbox"
	useRouting = "KEY_FIELD=number"
)

var (
	tailrace   = contender{name: "tailrace", start: startTailrace}
	bareCursor = contender{name: "cursor", start: startCursor}
	scraped    = contender{name: "tailrace-scraped", start: startScraped}
)

func variant(name string, settings ...string) contender {
	return contender{name: "tailrace-" + name, settings: settings, start: startTailrace}
}

// withBaseline has another build follow each of Tailrace's contenders, with the same settings.
func withBaseline(field []contender, binary string) (both []contender) {
	for _, c := range field {
		both = append(both, c)
		if strings.HasPrefix(c.name, tailrace.name) {
			c.name += "-baseline"
			c.binary = binary
			both = append(both, c)
		}
	}
	return both
}

func startTailrace(_ context.Context, t *trial) error {
	t.process, t.url = t.command("run")
	if err := t.process.Launch(); err != nil {
		return err
	}
	t.stop = t.process.Stop
	return nil
}

// startScraped has the metrics read far more often than Prometheus would.
func startScraped(ctx context.Context, t *trial) error {
	if err := startTailrace(ctx, t); err != nil {
		return err
	}
	go func(process *stack.Process, scrape func(context.Context) error) {
		for ; process.Running(); time.Sleep(time.Second / 4) {
			_ = scrape(ctx) // fails until the port is open
		}
	}(t.process, stack.Answers(t.url+"/metrics"))
	return nil
}

// command prepares the binary. Only the trial's addresses and its start differ from the defaults.
func (t *trial) command(args ...string) (process *stack.Process, url string) {
	settings := []string{
		"NAME=" + t.name, "MONGO_URI=" + t.mongoURI, "KAFKA_BROKERS=" + strings.Join(t.bootstrap, ","),
		"WATCH=" + t.backlog.namespace(), "TOPIC=" + t.name + ".{db}.{collection}",
	}
	if len(t.backlog.names) > 1 {
		settings = append(settings, "WATCH="+t.backlog.db.Name()+".*")
	}
	if slices.Contains(t.contender.settings, useTLS) {
		settings = append(settings, "KAFKA_BROKERS="+strings.Join(t.kafka.Listener(tlsListener), ","), "KAFKA_TLS_CA="+t.authority.File)
	}
	if slices.Contains(t.contender.settings, useAvro) {
		settings = append(settings, "SCHEMA_REGISTRY_URL="+t.registry.URL())
	}
	if slices.Contains(t.contender.settings, useOutbox) {
		settings = append(settings, "OUTBOX_TOPIC="+t.name+"."+t.backlog.db.Name()+".{route}")
	}
	if slices.Contains(t.contender.settings, useRouting) {
		settings = append(settings, "TOPIC="+t.name+".{db}.{doc.tenant}")
	}
	if t.backlog.arrival != beforehand {
		settings = append(settings, "START_AT="+t.backlog.since.Format(time.RFC3339))
	}
	if t.backlog.arrival == updated && !t.backlog.deltas {
		settings = append(settings, "FULL_DOCUMENT=lookup")
	}
	return stack.Product(cmp.Or(t.contender.binary, t.binary), t.dir, slices.Concat(settings, t.settings, t.contender.settings), args...)
}

// startCursor reads the events and throws them away, which shows what the
// server can deliver on one cursor. It reads updates without their documents.
func startCursor(ctx context.Context, t *trial) error {
	client, err := mongo.Connect(options.Client().ApplyURI(t.mongoURI))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	t.stop = func() {
		stop()
		_ = client.Disconnect(ctx)
	}
	cursor, err := t.backlog.open(ctx, client.Database(t.backlog.db.Name()))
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

func (l *backlog) open(ctx context.Context, db *mongo.Database) (*mongo.Cursor, error) {
	first := db.Collection(firstCollection)
	if l.arrival == beforehand {
		return first.Find(ctx, bson.D{})
	}
	aggregate := first.Aggregate
	if len(l.names) > 1 {
		aggregate = db.Aggregate
	}
	stream := bson.M{"$changeStream": bson.M{"startAtOperationTime": bson.Timestamp{T: uint32(l.since.Unix())}}}
	return aggregate(ctx, bson.A{stream}, options.Aggregate().SetBatchSize(4000))
}
