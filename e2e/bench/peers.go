package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"tailrace/e2e/stack"
)

var (
	debezium            = peer("debezium", debeziumConfig, nil)
	debeziumExactlyOnce = peer("debezium-exactly-once", debeziumConfig, map[string]string{"exactly.once.source.support": "enabled"})
	mongoKafka          = peer(mongoKafkaName, mongoKafkaConfig, nil)
	mongoKafkaBSON      = peer(mongoKafkaName+"-bson", rawBSONConfig, nil)
)

const mongoKafkaName = "mongo-kafka"

// peer is a connector, tuned for the workload, on a Connect worker of its own.
func peer(name string, configure func(*trial) map[string]string, properties map[string]string) contender {
	return contender{name: name, peer: true, start: func(ctx context.Context, t *trial) error {
		worker, err := t.worker(ctx, properties)
		if err != nil {
			return err
		}
		config := producerConfig(t)
		maps.Copy(config, configure(t))
		t.process = worker.Process
		t.stop = func() { _, _ = worker.Call(ctx, http.MethodDelete, "/connectors/"+t.name, "") }
		return worker.Put(ctx, t.name, config)
	}}
}

func (t *trial) worker(ctx context.Context, properties map[string]string) (*stack.Connect, error) {
	if worker := t.workers[t.contender.name]; worker != nil {
		return worker, nil
	}
	options := stack.ConnectOptions{Brokers: t.bootstrap, Properties: properties, FullSpeed: true}
	if strings.HasPrefix(t.contender.name, mongoKafkaName) {
		options.Plugins = []string{t.mongoKafka}
	}
	worker, err := stack.StartConnect(ctx, options)
	if err != nil {
		return nil, err
	}
	t.workers[t.contender.name] = worker
	t.onClose(worker.Close)
	return worker, nil
}

func producerConfig(t *trial) map[string]string {
	config := map[string]string{
		"producer.override.acks":             "all",
		"producer.override.compression.type": "lz4",
		"producer.override.batch.size":       "1000000",
		"producer.override.buffer.memory":    fmt.Sprint(512 << 20),
		"producer.override.linger.ms":        "10",
	}
	if t.backlog.arrival == oneByOne {
		config["producer.override.linger.ms"] = "0"
	}
	return config
}

func debeziumConfig(t *trial) map[string]string {
	const json = "org.apache.kafka.connect.json.JsonConverter"
	data, batch := t.backlog, 8192
	if data.large {
		batch = 256
	}
	config := map[string]string{
		"connector.class":                "io.debezium.connector.mongodb.MongoDbConnector",
		"mongodb.connection.string":      t.mongoURI,
		"topic.prefix":                   t.name,
		"key.converter":                  json,
		"key.converter.schemas.enable":   "false",
		"value.converter":                json,
		"value.converter.schemas.enable": "false",
		"extended.headers.enabled":       "false",
		"filters.match.mode":             "literal",
		"database.include.list":          data.db.Name(),
		"capture.scope":                  "collection",
		"capture.target":                 data.namespace(),
		"capture.mode":                   "change_streams",
		"capture.start.op.time":          fmt.Sprint(data.since.Unix() << 32),
		"snapshot.mode":                  "no_data",
		"snapshot.fetch.size":            "10000",
		"max.batch.size":                 fmt.Sprint(batch),
		"max.queue.size":                 fmt.Sprint(4 * batch),
		"poll.interval.ms":               "10",
	}
	if len(data.names) > 1 {
		config["capture.scope"] = "database"
		config["capture.target"] = data.db.Name()
	}
	switch data.arrival {
	case updated:
		if !data.deltas {
			config["capture.mode"] = "change_streams_update_full"
		}
	case beforehand:
		config["snapshot.mode"] = "initial"
		delete(config, "capture.start.op.time")
	case oneByOne:
		config["poll.interval.ms"] = "2" // it fails with 1
	}
	return config
}

func mongoKafkaConfig(t *trial) map[string]string {
	data := t.backlog
	config := map[string]string{
		"connector.class":     "com.mongodb.kafka.connect.MongoSourceConnector",
		"connection.uri":      t.mongoURI,
		"topic.prefix":        t.name,
		"database":            data.db.Name(),
		"poll.max.batch.size": "5000",
		"poll.await.time.ms":  "100",
		"startup.mode":        "timestamp",

		"startup.mode.timestamp.start.at.operation.time": fmt.Sprint(data.since.Unix()),
	}
	if len(data.names) == 1 {
		config["collection"] = data.names[0]
	}
	if data.large {
		config["poll.max.batch.size"] = "500"
	}
	switch data.arrival {
	case updated:
		if !data.deltas {
			config["change.stream.full.document"] = "updateLookup"
		}
	case beforehand:
		config["startup.mode"] = "copy_existing"
	case oneByOne:
		config["poll.max.batch.size"] = "1"
	}
	return config
}

// rawBSONConfig is the fastest that MongoDB's connector can be: no JSON and no compression.
func rawBSONConfig(t *trial) map[string]string {
	const bytes = "org.apache.kafka.connect.converters.ByteArrayConverter"
	config := mongoKafkaConfig(t)
	config["key.converter"] = bytes
	config["output.format.key"] = "bson"
	config["value.converter"] = bytes
	config["output.format.value"] = "bson"
	config["producer.override.compression.type"] = "none"
	return config
}
