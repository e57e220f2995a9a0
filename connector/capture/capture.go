// Package capture is a worker's event loop. It turns change events, snapshot
// rounds and operators' requests into one sequence of records and checkpoints.
//
// An event is classified (events), looked up (lookups), completed (documents or
// ddl), encoded and routed (emitter, router), and appended (writer). One goroutine
// owns all of it. What is decided on the way is decided by package progress.
package capture

import (
	"context"
	"log/slog"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/time/rate"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// Source is MongoDB. Its methods and errors are those of source.Reader.
type Source interface {
	Server() mongodb.Server
	Now(ctx context.Context) (bson.Timestamp, error)
	Catalog(ctx context.Context, selector change.Selector) (map[change.Namespace]source.Info, error)
	Describe(ctx context.Context, namespace change.Namespace) (source.Info, error)
	Applied(ctx context.Context) ([]change.Applied, error)
	Prepared(ctx context.Context) ([]string, error)
	SkipsDeletes(ctx context.Context, pipeline source.Pipeline, namespace change.Namespace) (bool, error)

	Watch(ctx context.Context, spec source.Spec, after change.Position, observer source.Observer) <-chan source.Batch
	Saw(ctx context.Context, namespace change.Namespace, position change.Position) (bool, error)
	Find(ctx context.Context, lookup source.Lookup) (documents []bsoncore.Document, complete bool, err error)
	Match(ctx context.Context, namespace change.Namespace, query source.Query, documents []bsoncore.Document) ([]bool, error)
	Rows(ctx context.Context, shape source.Shape, documents []bsoncore.Document) (source.Rows, error)
	Sample(ctx context.Context, shape source.Shape, filter source.Query, size int) ([]bsoncore.Document, error)

	Count(ctx context.Context, namespace change.Namespace) (int64, error)
	Indexes(ctx context.Context, namespace change.Namespace) ([]bsoncore.Document, error)
	Cut(ctx context.Context, view source.View, count int64) ([]source.Range, error)
	// Scan visits sets of pages as of a cluster time, as source.Scan's Each does.
	Scan(ctx context.Context, scan *source.Scan, at bson.Timestamp, more func() bool, visit func([]source.Rows) error) error
}

// Topics is where records go. Its methods and errors are those of broker.Client.
type Topics interface {
	Ensure(ctx context.Context, specs ...broker.TopicSpec) ([]broker.Topic, error)
	Lookup(ctx context.Context, names ...string) ([]broker.Topic, error)
	Spans(ctx context.Context, topic string) ([]broker.Span, error)
	// DeadKeys begins a search of the partition that a purge has come to, within so many bytes of memory.
	DeadKeys(topic string, purge checkpoint.Purge, memory int64) DeadKeys
}

// DeadKeys finds the keys whose latest record lies before a mark, as reconcile.Purge does.
type DeadKeys interface {
	Step(ctx context.Context) (dead [][]byte, done bool, err error)
}

// Checkpoints is the connector's stored state, as far as it has been read.
type Checkpoints interface {
	Latest() (checkpoint.State, error)
	// TopicUsers reads to the end first.
	TopicUsers(ctx context.Context, topics ...string) (checkpoint.TopicUsers, error)
	// UpdateSchemas is that of checkpoint.Admin. It commits at once, apart from the worker's checkpoints.
	UpdateSchemas(ctx context.Context, edit checkpoint.EditSchemas) error
	Signals() (checkpoint.Control, map[string]checkpoint.Request)
}

// Config is what a Loop works with.
type Config struct {
	Plan      *plan.Plan
	Unit      *plan.Unit
	Stored    checkpoint.State // where the session begins
	Attempts  *Attempts
	Registrar *Registrar

	Source      Source
	Topics      Topics
	Checkpoints Checkpoints
	Queue       *publish.Queue
	Publisher   publish.Publisher

	SnapshotRate *rate.Limiter // shared by all workers; nil for no cap
	Monitor      *monitor.Monitor
	Log          *slog.Logger
}

// New returns the loop for one session of a worker. It does no I/O.
func New(config Config) *Loop {
	settings, unit, log := config.Plan.Settings, config.Unit, config.Log
	reading := config.Monitor.Reading
	tracker := progress.New(unit.Name, config.Stored.Workers[unit.Name])
	collections := collections{}

	writer := &writer{queue: config.Queue, tracker: tracker}
	auditor := &auditor{settings: settings, collections: collections, writer: writer}
	parker := &parker{tracker: tracker, auditor: auditor, log: log}
	owners := &owners{topics: config.Topics, checkpoints: config.Checkpoints, writer: writer, parker: parker, reading: reading}
	router := &router{owners: owners, writer: writer, settings: settings, topics: config.Topics, checkpoints: config.Checkpoints, collections: collections,
		parker: parker, reading: reading, log: log}
	inference := &inference{connector: settings.Name, source: config.Source, checkpoints: config.Checkpoints, reading: reading, log: log, stored: config.Stored.Schemas}
	schemas := &schemas{inference: inference, registrar: config.Registrar, auditor: auditor, writer: writer, log: log}
	catalog := &catalog{plan: config.Plan, unit: unit, source: config.Source, tracker: tracker, collections: collections,
		router: router, parker: parker, auditor: auditor, reading: reading, schemas: schemas, log: log, reported: map[change.Namespace]bool{}}
	history := &history{policy: settings.OnHistoryLost, source: config.Source, tracker: tracker, collections: collections,
		catalog: catalog, parker: parker, auditor: auditor, log: log}

	purger := &purger{topics: config.Topics, publisher: config.Publisher, tracker: tracker, writer: writer, monitor: config.Monitor,
		memory: int64(settings.Buffer) / 2 / int64(len(config.Plan.Units))}
	lookahead := &lookahead{limit: settings.TransactionLimit()}
	if unit.Class.Transactions && config.Source.Server().Sharded {
		lookahead.shards = &shardCommits{}
	}
	transactions := &transactions{settings: settings, registrar: config.Registrar, open: tracker.Transactions(), lookahead: lookahead, router: router, writer: writer,
		formats: map[*plan.Profile]format.Transactions{}, routes: map[string]*publish.Route{}}
	if settings.Delivery == plan.ExactlyOnce {
		writer.span.limit = settings.TransactionLimit()
	}
	deadLetters := &deadLetters{settings: settings, transactions: transactions, router: router, writer: writer, auditor: auditor, log: log, routes: map[string]*publish.Route{}}
	emitter := &emitter{schemas: schemas, deadLetters: deadLetters, transactions: transactions, router: router, purger: purger, writer: writer}
	snapshots := &snapshots{source: config.Source, tracker: tracker, catalog: catalog, emitter: emitter, writer: writer, auditor: auditor,
		parker: parker, rate: config.SnapshotRate, log: log,
		pageBytes: max(config.Queue.UsualSize()/len(config.Plan.Units), smallestPage)} // every worker may be taking a snapshot
	rounds := &rounds{tracker: tracker, collections: collections, snapshots: snapshots, purger: purger, writer: writer,
		parker: parker, activity: config.Monitor.Snapshot}

	matches := &matches{source: config.Source, reading: reading}
	lookups := &lookups{source: config.Source, matches: matches, tracker: tracker, reading: reading, check: settings.HidesUnevenly(), window: widestWindow}
	filter := &filter{matches: matches, emitter: emitter}
	exactRows := &exactRows{source: config.Source, tracker: tracker, emitter: emitter, reading: reading}
	documents := &documents{source: config.Source, catalog: catalog, lookups: lookups, filter: filter, exactRows: exactRows, reading: reading}
	ddl := &ddl{plan: config.Plan, unit: unit, tracker: tracker, collections: collections, catalog: catalog, history: history,
		emitter: emitter, auditor: auditor, parker: parker}
	events := &events{tracker: tracker, collections: collections, catalog: catalog, history: history, lookups: lookups,
		documents: documents, ddl: ddl, rounds: rounds, writer: writer, parker: parker, monitor: config.Monitor}
	if unit.Class.Transactions {
		events.boundaries = &boundaries{tracker: tracker, collections: collections, lookahead: lookahead, transactions: transactions, purger: purger, writer: writer}
	}

	first := config.Plan.IsFirst(unit)
	return &Loop{stored: config.Stored, attempts: config.Attempts, registrar: config.Registrar, source: config.Source, monitor: config.Monitor, log: log,
		tracker: tracker, writer: writer, auditor: auditor, parker: parker, router: router, catalog: catalog, history: history,
		events: events, rounds: rounds,
		cursor: &cursor{lookahead: lookahead, settings: settings, unit: unit, source: config.Source, tracker: tracker, monitor: config.Monitor, wake: make(chan struct{}, 1)},
		requests: &requests{worker: unit.Name, auditsControl: first, checkpoints: config.Checkpoints, tracker: tracker, collections: collections,
			catalog: catalog, auditor: auditor, attempts: config.Attempts, monitor: config.Monitor, log: log, taken: map[string]bool{}},
		inventory:  &inventory{first: first, settings: settings, source: config.Source, auditor: auditor},
		heartbeats: &heartbeats{enabled: first, settings: settings, tracker: tracker, router: router, writer: writer, registrar: config.Registrar, log: log}}
}
