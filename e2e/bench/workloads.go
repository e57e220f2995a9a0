package main

import "context"

// workload is one comparison.
type workload struct {
	name, title string
	data        *dataset
	contenders  []contender
	// measure runs once, unless the data has rounds. Without it, the data is drained in rounds.
	measure func(context.Context, *trial) (result, error)
}

var (
	everyone = []contender{tailrace, debezium, mongoKafka, bareCursor}
	ours     = []contender{tailrace}
	// The backlogs of changes, which are all but the snapshots, can also be read from the oplog.
	catchingUp = []contender{tailrace, variant("oplog", "CATCH_UP=oplog"), debezium, mongoKafka, bareCursor}

	exactlyOnce = variant("exactly-once", "DELIVERY=exactly-once")
	documents   = variant("document", "FORMAT=document")
	variants    = []contender{
		tailrace,
		variant("canonical", "ENCODING=canonical"),
		variant("plain", "ENCODING=plain"),
		variant("avro", useAvro),
		variant("uncompressed", "COMPRESSION=none"),
		variant("snappy", "COMPRESSION=snappy"),
		variant("zstd", "COMPRESSION=zstd"),
		variant("gzip", "COMPRESSION=gzip"),
		documents,
		variant("key", "FORMAT=key"),
		variant("cloudevents", "FORMAT=cloudevents"),
		variant("masked", "FIELDS_MASK=customer.email"),
		variant("hashed", "FIELDS_MASK=customer.email", "MASK_KEY=a key for the benchmark and for nothing else"),
		variant("excluded", "FIELDS_EXCLUDE=items.price,address"),
		variant("included", "FIELDS_INCLUDE=number,status,total,address.city,items.sku"),
		variant("pipeline", `PIPELINE=[{"$match":{"fullDocument.status":"placed"}}]`),
	}

	// Every document matches, so that each contender publishes as many records. No two have the same number.
	filters = []contender{tailrace, variant("filter", `FILTER={"status":"shipped"}`), variant("filter-unique", `FILTER={"number":{"$gte":0}}`)}

	updates  = &dataset{shape: order, count: 200_000, arrival: updated}
	inserts  = &dataset{shape: order, count: 300_000}
	existing = &dataset{shape: order, count: 400_000, arrival: beforehand}
	thousand = &dataset{shape: order, count: 100_000, collections: 1_000}
)

// Workloads that share a dataset stand together, so that it is loaded once.
var workloads = []workload{
	{"inserts", "1 KB inserts", inserts, catchingUp, nil},
	{"exactly-once", "1 KB inserts, exactly-once", inserts, []contender{tailrace, exactlyOnce, debeziumExactlyOnce}, nil},
	{"tls", "1 KB inserts, TLS to Kafka", inserts, []contender{tailrace, variant("tls", useTLS)}, nil},
	{"routed", "1 KB inserts, 100 topics by a field, a field key and two headers", &dataset{shape: tenantOrder, count: 300_000, images: true},
		[]contender{tailrace, variant("routed", useRouting, "HEADERS=status,customer.name=customer")}, nil},
	{"updates", "Updates with the full document", updates, catchingUp, nil},
	{"filter", "Updates under a filter", updates, filters, nil},
	{"deltas", "Updates without lookups", &dataset{shape: order, count: 200_000, arrival: updated, deltas: true}, catchingUp, nil},
	{"singly", "1 KB inserts, written one at a time", &dataset{shape: order, count: 200_000, singly: true}, catchingUp, nil},
	{"collections", "100 collections", &dataset{shape: order, count: 200_000, collections: 100}, catchingUp, nil},
	{"small", "70-byte inserts", &dataset{shape: reading, count: 400_000}, catchingUp, nil},
	{"large", "100 KB inserts", &dataset{shape: article(100_000), count: 4_000, large: true}, catchingUp, nil},
	{"snapshot", "Snapshot of 1 KB documents", existing, everyone, nil},
	{"verify", "`tailrace verify`", existing, []contender{documents}, verifyRate},
	{"snapshot-delay", "Live writes during a snapshot", existing, ours, delayDuringSnapshot},
	{"latency", "Write to consumer", &dataset{shape: order, count: 1_500, arrival: oneByOne, rounds: 6}, []contender{tailrace, exactlyOnce, debezium, mongoKafka}, latency},
	{"ready", "Time to ready", &dataset{shape: order, arrival: oneByOne}, ours, timeToReady},
	{"reload", "Adding a collection by a reload", &dataset{shape: order, arrival: oneByOne}, []contender{tailrace, exactlyOnce}, delayAtReload(1)},
	{"reload-two", "Adding a collection by a reload, two instances", &dataset{shape: order, arrival: oneByOne}, []contender{tailrace, exactlyOnce}, delayAtReload(2)},
	{"stalled", "2 MB documents behind a stalled broker", &dataset{shape: article(2_000_000), count: 300, arrival: oneByOne}, ours, memoryWhenStalled},
	{"idle", "1,000 collections", thousand, ours, idleCost},
	{"answers", "1,000 collections, operators' questions", thousand, ours, answerTimes},
}

// wide holds the workloads that the default run leaves out, for their length.
var wide = []workload{
	{"debezium-format", "1 KB inserts in Debezium's format", inserts, []contender{variant("as-debezium", "FORMAT=debezium"), debezium}, nil},
	{"unwrap", "1 KB inserts, unwrapped, with schemas", inserts, []contender{unwrapped, debeziumUnwrapped}, nil},
	{"mongo-kafka-schemas", "1 KB inserts with mongo-kafka's inferred schemas", inserts, []contender{asInferred, mongoKafkaInferred}, nil},
	{"mongo-kafka-format", "1 KB inserts in mongo-kafka's format", inserts, []contender{variant("as-mongo-kafka", "FORMAT=mongo-kafka"), mongoKafka}, nil},
	{"bson", "1 KB inserts as raw BSON", inserts, []contender{variant("bson", "ENCODING=bson"), mongoKafkaBSON}, nil},
	{"variants", "1 KB inserts, other settings", inserts, variants, nil},
	{"metrics", "1 KB inserts, with and without metrics", inserts, []contender{scraped, variant("without-http", "HTTP=off")}, nil},
	{"preview", "`tailrace preview`", inserts, ours, previewRate},
	{"outbox", "1 KB outbox rows", &dataset{shape: outboxRow, count: 150_000}, []contender{tailrace, variant("outbox", useOutbox)}, nil},
	{"nested", "90 levels of nesting", &dataset{shape: nested, count: 80_000}, catchingUp, nil},
	{"fields", "1,000 fields", &dataset{shape: manyFields, count: 10_000, large: true}, catchingUp, nil},
	{"numbers", "Arrays of 768 doubles", &dataset{shape: embedding, count: 15_000, large: true}, catchingUp, nil},
	{"foreign", "2 KB of non-ASCII text", &dataset{shape: foreign, count: 80_000}, catchingUp, nil},
	{"binary", "8 KB binary fields", &dataset{shape: attachment, count: 30_000, large: true}, catchingUp, nil},
	{"uuids", "UUID ids, updates", &dataset{shape: orderByUUID, count: 100_000, arrival: updated}, catchingUp, nil},
	{"rare-ids", "1 KB inserts, one in 1,000 not built from the oplog", &dataset{shape: orderByRareID, count: 300_000}, catchingUp, nil},
	{"compound", "Compound ids, snapshot", &dataset{shape: orderByCompoundID, count: 200_000, arrival: beforehand}, everyone, nil},
	{"transactions", "Transactions of 25,000 inserts", &dataset{shape: order, count: 150_000, transaction: 25_000}, catchingUp, nil},
	{"hot", "Updates to 10 documents", &dataset{shape: order, count: 100_000, arrival: updated, hot: 10}, catchingUp, nil},
	{"thousand", "1,000 collections", thousand, catchingUp, nil},
}
