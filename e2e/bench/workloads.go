package main

import "context"

// workload is one comparison.
type workload struct {
	name, title string
	data        *dataset
	contenders  []contender
	// measure runs once. Without it, the data is drained in rounds.
	measure func(context.Context, *trial) (result, error)
}

var (
	everyone = []contender{tailrace, debezium, mongoKafka, bareCursor}
	ours     = []contender{tailrace}

	exactlyOnce = variant("exactly-once", "DELIVERY=exactly-once")
	documents   = variant("document", "FORMAT=document")
	variants    = []contender{
		tailrace,
		variant("canonical", "ENCODING=canonical"),
		variant("plain", "ENCODING=plain"),
		variant("bson", "ENCODING=bson"),
		variant("uncompressed", "COMPRESSION=none"),
		variant("snappy", "COMPRESSION=snappy"),
		variant("zstd", "COMPRESSION=zstd"),
		variant("gzip", "COMPRESSION=gzip"),
		documents,
		variant("key", "FORMAT=key"),
		variant("cloudevents", "FORMAT=cloudevents"),
		variant("as-debezium", "FORMAT=debezium"),
		variant("as-mongo-kafka", "FORMAT=mongo-kafka"),
		variant("masked", "FIELDS_MASK=customer.email"),
	}

	inserts  = &dataset{shape: order, count: 300_000}
	existing = &dataset{shape: order, count: 400_000, arrival: beforehand}
)

// onRequest is the one workload that the default run leaves out, for its length.
const onRequest = "variants"

// Workloads that share a dataset stand together, so that it is loaded once.
var workloads = []workload{
	{"inserts", "1 KB inserts", inserts, everyone, nil},
	{"exactly-once", "1 KB inserts, exactly-once", inserts, []contender{tailrace, exactlyOnce, debeziumExactlyOnce}, nil},
	{"tls", "1 KB inserts, TLS to Kafka", inserts, []contender{tailrace, variant("tls", useTLS)}, nil},
	{onRequest, "1 KB inserts, other settings", inserts, variants, nil},
	{"updates", "Updates with the full document", &dataset{shape: order, count: 200_000, arrival: updated}, everyone, nil},
	{"collections", "100 collections", &dataset{shape: order, count: 200_000, collections: 100}, everyone, nil},
	{"small", "70-byte inserts", &dataset{shape: reading, count: 400_000}, everyone, nil},
	{"large", "100 KB inserts", &dataset{shape: article(100_000), count: 4_000, large: true}, everyone, nil},
	{"snapshot", "Snapshot of 1 KB documents", existing, everyone, nil},
	{"verify", "`tailrace verify`", existing, []contender{documents}, verifyRate},
	{"snapshot-delay", "Live writes during a snapshot", existing, ours, delayDuringCopy},
	{"latency", "Write to consumer", &dataset{shape: order, count: 1_500, arrival: oneByOne}, []contender{tailrace, exactlyOnce, debezium, mongoKafka}, latency},
	{"ready", "Time to ready", &dataset{shape: order, arrival: oneByOne}, ours, timeToReady},
	{"stalled", "2 MB documents behind a stalled broker", &dataset{shape: article(2_000_000), count: 300, arrival: oneByOne}, ours, memoryWhenStalled},
	{"idle", "1,000 collections", &dataset{shape: order, count: 100_000, collections: 1_000}, ours, idleCost},
}
