package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"
)

// In these workloads each contender writes the same changes into an empty
// collection, from a topic in its own format, and waits for a majority.
func init() {
	workloads = append(workloads,
		workload{"apply-inserts", "`tailrace apply`, 1 KB inserts", &dataset{shape: order, count: 300_000, arrival: oneByOne}, sinks(onlyInserts), nil},
		workload{"apply-mix", "`tailrace apply`, 40% inserts, 50% updates, 10% deletes", &dataset{shape: order, count: 40_000, arrival: oneByOne}, sinks(mixed), nil})
}

// bareWriterName is the contender that shows what the target server can take.
const bareWriterName = "bulk-writer"

func sinks(pattern string) []contender {
	sink := func(name string, peer bool, start func(context.Context, *trial, *history) error) contender {
		return contender{name: name, peer: peer, start: func(ctx context.Context, t *trial) error { return startSink(ctx, t, pattern, start) }}
	}
	all := []contender{
		sink(tailrace.name, false, startApply(asBSONEvent)),
		sink("tailrace-canonical", false, startApply(asCanonicalEvent)),
		sink(debezium.name, true, startConnector(asDebeziumRow, debeziumSinkConfig)),
		sink(mongoKafkaName, true, startConnector(asBSONEvent, mongoKafkaSinkConfig)),
		sink(bareWriterName, false, startBareWriter),
	}
	// In most drains of the mix, Debezium's sink stops about 2% of the documents short.
	return slices.DeleteFunc(all, func(c contender) bool { return pattern == mixed && c.is(debezium) })
}

func (t *trial) target() *mongo.Collection {
	return t.mongoClient.Database(t.name+"copy", options.Database().SetWriteConcern(writeconcern.Majority())).Collection("orders")
}

// startSink measures progress by the number of documents, which grows evenly in
// every pattern, and reports the end only once the target has the right contents.
func startSink(ctx context.Context, t *trial, pattern string, start func(context.Context, *trial, *history) error) error {
	h := newHistory(t.backlog, pattern, t.partitions)
	if err := t.target().Database().CreateCollection(ctx, t.target().Name()); err != nil {
		return err
	}
	err := start(ctx, t, h)
	stop, server := t.stop, serverLoad{trial: t}
	t.stop = func() {
		stop()
		_ = t.target().Database().Drop(ctx)
		_ = t.mongoClient.Database("admin").RunCommand(ctx, bson.M{"fsync": 1}).Err()
	}
	t.progress = func(ctx context.Context) (int64, error) {
		count, err := t.target().EstimatedDocumentCount(ctx)
		server.note(count)
		if err != nil || count < h.survivors {
			return count * int64(len(h.changes)) / h.survivors, err
		}
		if done, err := h.ended(ctx, t.target()); !done {
			return int64(len(h.changes)) - 1, err
		}
		server.log()
		return int64(len(h.changes)), nil
	}
	return err
}

// serverLoad shows where the target server is the limit.
type serverLoad struct {
	*trial
	since time.Time
	cpu   time.Duration
}

func (s *serverLoad) note(count int64) {
	if usage, err := s.mongo.Members[0].Usage(); count > 0 && s.since.IsZero() && err == nil {
		s.since = time.Now()
		s.cpu = usage.CPU
	}
}

func (s *serverLoad) log() {
	if usage, err := s.mongo.Members[0].Usage(); err == nil {
		spent := usage.CPU - s.cpu
		log.Printf("%s: mongod used %.2f cores, %s an event", s.contender.name, spent.Seconds()/time.Since(s.since).Seconds(), microseconds(spent/time.Duration(s.backlog.events)))
	}
}

func startApply(spell spelling) func(context.Context, *trial, *history) error {
	return func(ctx context.Context, t *trial, h *history) error {
		if err := h.publish(ctx, t, spell); err != nil {
			return err
		}
		t.contender.settings = []string{"APPLY_URI=" + t.mongoURI, "APPLY_TOPICS=" + t.topics[0], "APPLY_AUDIT_TOPIC=off",
			"APPLY_RENAME=" + t.backlog.namespace() + "=" + t.target().Database().Name() + "." + t.target().Name()}
		t.process, _ = t.command("apply")
		if err := t.process.Launch(); err != nil {
			return err
		}
		t.stop = t.process.Stop
		return nil
	}
}

// startConnector fills the topic while the connector is paused, so that its tasks' rebalances are not timed.
func startConnector(spell spelling, configure func(*trial) map[string]string) func(context.Context, *trial, *history) error {
	return func(ctx context.Context, t *trial, h *history) error {
		worker, err := t.worker(ctx, nil)
		if err != nil {
			return err
		}
		config := map[string]string{"topics": t.topics[0], "tasks.max": fmt.Sprint(t.partitions),
			"consumer.override.max.poll.records": "5000", "consumer.override.max.partition.fetch.bytes": fmt.Sprint(8 << 20)}
		maps.Copy(config, configure(t))
		path := "/connectors/" + t.name
		t.process = worker.Process
		t.stop = func() { _, _ = worker.Call(ctx, http.MethodDelete, path, "") }
		all := func(state string) error {
			return worker.Await(ctx, func(ctx context.Context) error {
				status, err := worker.Call(ctx, http.MethodGet, path+"/status", "")
				groups, _ := t.admin.DescribeGroups(ctx, "connect-"+t.name)
				if group := groups["connect-"+t.name]; strings.Count(status, state) <= t.partitions || group.State != "Stable" || len(group.Members) < t.partitions {
					return errors.Join(err, fmt.Errorf("the tasks are not all %s: %s", state, status))
				}
				return nil
			})
		}
		put := func(verb string) error {
			_, err := worker.Call(ctx, http.MethodPut, path+verb, "")
			return err
		}
		for _, step := range []func() error{
			func() error { return worker.Put(ctx, t.name, config) }, func() error { return all("RUNNING") },
			func() error { return put("/pause") }, func() error { return all("PAUSED") },
			func() error { return h.publish(ctx, t, spell) },
		} {
			if err := step(); err != nil {
				return err
			}
		}
		return put("/resume")
	}
}

func debeziumSinkConfig(t *trial) map[string]string {
	const json = "org.apache.kafka.connect.json.JsonConverter" // it passes over BSON without a word
	return map[string]string{
		"key.converter": json, "key.converter.schemas.enable": "false",
		"value.converter": json, "value.converter.schemas.enable": "false",
		"connector.class":           "io.debezium.connector.mongodb.MongoDbSinkConnector",
		"mongodb.connection.string": t.mongoURI,
		"sink.database":             t.target().Database().Name(),
		"collection.name.format":    t.target().Name(),
		"delete.enabled":            "true",
		"batch.size":                "5000",
	}
}

func mongoKafkaSinkConfig(t *trial) map[string]string {
	return map[string]string{
		"connector.class":             "com.mongodb.kafka.connect.MongoSinkConnector",
		"connection.uri":              t.mongoURI,
		"database":                    t.target().Database().Name(),
		"collection":                  t.target().Name(),
		"value.converter":             "org.apache.kafka.connect.converters.ByteArrayConverter", // BSON, which it reads fastest
		"change.data.capture.handler": "com.mongodb.kafka.connect.sink.cdc.mongodb.ChangeStreamHandler",
	}
}

// startBareWriter writes from memory, with no Kafka and no transaction: for each
// partition, a thousand changes in one command of each kind.
func startBareWriter(ctx context.Context, t *trial, h *history) error {
	batches := make([][][]mongo.WriteModel, t.partitions)
	for partition := range batches {
		own := slices.DeleteFunc(slices.Clone(h.changes), func(c sinkChange) bool { return c.partition != partition })
		for changes := range slices.Chunk(own, 1000) {
			slices.SortStableFunc(changes, func(a, b sinkChange) int { return strings.IndexByte("iud", a.kind) - strings.IndexByte("iud", b.kind) })
			models := make([]mongo.WriteModel, len(changes))
			for i, c := range changes {
				models[i] = c.model()
			}
			batches[partition] = append(batches[partition], models)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var writers errgroup.Group
	for _, own := range batches {
		writers.Go(func() error {
			for _, models := range own {
				if _, err := t.target().BulkWrite(ctx, models); err != nil {
					return err
				}
			}
			return nil
		})
	}
	t.stop = func() {
		cancel()
		if err := writers.Wait(); err != nil && !errors.Is(err, context.Canceled) {
			log.Print(bareWriterName, ": ", err)
		}
	}
	return nil
}
