package migrate

const (
	whySized          = "Tailrace sizes its batches itself, within TAILRACE_BUFFER"
	whyRetried        = "Tailrace retries for as long as it takes"
	whyDeadLetters    = "Tailrace's dead letters have another layout, and a topic of their own where errors are tolerated"
	whyMetrics        = "see /metrics and the status page"
	whyNoEffect       = "it has no effect on this connector's records"
	whySnapshotTuning = "Tailrace takes snapshots in rounds beside the stream; TAILRACE_SNAPSHOT_RATE caps the speed"
	whyKeystore       = "Tailrace reads PEM files: convert the store, and add tlsCAFile or tlsCertificateKeyFile to TAILRACE_MONGO_URI"
	whyJava           = "Tailrace runs no Java classes"
)

// connectTable has the options that Connect gives every connector.
var connectTable = table{
	same: []same{
		{"topic.creation.default.partitions", "TOPIC_PARTITIONS", unlessBrokers},
		{"topic.creation.default.replication.factor", "TOPIC_REPLICAS", unlessBrokers},
		{"exactly.once.support", "DELIVERY", exactlyOnce},
	},
	fixed: []fixed{
		{"producer.override.partitioner.class", "org.apache.kafka.clients.producer.internals.DefaultPartitioner", "records are always placed by the murmur2 hash of their keys"},
		{"producer.override.partitioner.ignore.keys", "false", "records are always placed by the murmur2 hash of their keys"},
		{"producer.override.interceptor.classes", "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor", whyJava + "; remove the option if the interceptors leave records as they are"},
	},
	checked: []remarked{
		{"producer.override.sasl.* producer.override.ssl.*", "set the TAILRACE_KAFKA_* variables to match; certificates and keys are PEM files"},
		{"topic.creation.enable topic.creation.*", "new topics get only the default group's settings; create any that need others yourself"},
	},
	obsolete: []remarked{
		{"tasks.max tasks.max.enforce", "instances with one name share the work"},
		{"errors.deadletterqueue.*", whyDeadLetters},
		{"errors.retry.*", whyRetried},
		{"errors.log.*", "every error is logged, without documents"},
		{"producer.override.* consumer.override.* admin.override.* transaction.boundary*", "Tailrace has its own producer, always idempotent and with acks=all"},
		{"config.action.reload config.providers* connector.plugin.version connector.client.config.override.policy", "it belongs to the Connect worker"},
		{"transforms.* predicates predicates.*", "no transform in use has it"},
	},
}

var debeziumTable = table{
	same: []same{
		{"tombstones.on.delete", "DEBEZIUM_TOMBSTONES", nil},
		{"extended.headers.enabled", "DEBEZIUM_HEADERS", nil},
		{"schema.name.adjustment.mode", "DEBEZIUM_SCHEMA_NAMES", nil},
		{"heartbeat.interval.ms", "HEARTBEAT_INTERVAL", milliseconds},
	},
	fixed: []fixed{
		{"transaction.metadata.factory", "io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory", whyJava},
		{"json.serialization.mode", "legacy", "only the legacy JSON is reproduced"},
		{"sanitize.field.names", "false", "names are not adjusted for Avro"},
		{"header.converter", "org.apache.kafka.connect.storage.SimpleHeaderConverter", "headers are written as SimpleHeaderConverter does"},
		{"topic.naming.strategy", "io.debezium.schema.DefaultTopicNamingStrategy", whyJava + "; see TAILRACE_TOPIC"},
		{"sourceinfo.struct.maker", "io.debezium.connector.mongodb.MongoDbSourceInfoStructMaker", whyJava},
		{"mongodb.authentication.class", "io.debezium.connector.mongodb.connection.DefaultMongoDbAuthProvider", whyJava + "; use authMechanism in the connection string"},
		{"post.processors", "", whyJava},
		{"mongodb.task.id", "0", "the taskId header is always 0"},
	},
	checked: []remarked{
		{"mongodb.ssl.keystore* mongodb.ssl.truststore*", whyKeystore},
		{"signal.data.collection", "signals are not read, and their collection is published only if TAILRACE_WATCH matches it; `tailrace snapshot NS` takes a new snapshot"},
	},
	obsolete: []remarked{
		{"max.batch.size max.queue.size* poll.interval.ms poll.dispatch.interval.ms queue.provider.type cursor.max.await.time.ms query.fetch.size topic.cache.size", whySized},
		{"snapshot.max.threads* legacy.snapshot.max.threads snapshot.fetch.size snapshot.delay.ms streaming.delay.ms incremental.snapshot.*", whySnapshotTuning},
		{"signal.* notification.*", "`tailrace snapshot NS` takes a new snapshot, and the audit topic reports it"},
		{"errors.max.retries retriable.restart.connector.wait.ms connection.validation.timeout.ms executor.shutdown.timeout.ms", whyRetried},
		{"mongodb.connect.timeout.ms mongodb.server.selection.timeout.ms mongodb.socket.timeout.ms mongodb.heartbeat.frequency.ms mongodb.poll.interval.ms connect.backoff.* connect.max.attempts", whyRetried},
		{"field.name.adjustment.mode", whyNoEffect}, // only the unwrap transform's own has one
		{"custom.metric.tags custom.sanitize.pattern statistics.metrics.enabled openlineage.integration.*", whyMetrics},
		{"guardrail.collections.* internal.* mongodb.connection.mode mongodb.connection.string.shard.params mongodb.members.auto.discover", "it tunes Debezium's own workings"},
		{"topic.transaction cursor.oversize.skip.threshold snapshot.mode.* snapshot.query.mode* snapshot.locking.mode* snapshot.collection.filter.overrides* header.converter.*", whyNoEffect},
		{"skip.messages.without.change", "Debezium obeys it only for relational databases; TAILRACE_SKIP_UNCHANGED=true leaves such updates out"},
		{"converters event.converting.failure.handling.mode binary.handling.mode decimal.handling.mode time.precision.mode include.schema.changes schema.history.* database.history.*", whyNoEffect},
	},
}

var mongoKafkaTable = table{
	same: []same{
		{"heartbeat.interval.ms", "HEARTBEAT_INTERVAL", milliseconds},
		{"heartbeat.topic.name", "HEARTBEAT_TOPIC", nil},
	},
	fixed: []fixed{
		{"change.stream.show.expanded.events", "false", "expanded events are not reproduced; DDL goes to the audit topic"},
		{"topic.mapper", "com.mongodb.kafka.connect.source.topic.mapping.DefaultTopicMapper", whyJava + "; see TAILRACE_TOPIC"},
		{"mongo.custom.auth.mechanism.enable", "false", whyJava + "; use authMechanism in connection.uri"},
	},
	checked: []remarked{
		{"connection.ssl.*", whyKeystore},
	},
	obsolete: []remarked{
		{"batch.size poll.max.batch.size poll.await.time.ms", whySized},
		{"startup.mode.copy.existing.max.threads startup.mode.copy.existing.queue.size startup.mode.copy.existing.allow.disk.use", whySnapshotTuning},
		{"copy.existing.max.threads copy.existing.queue.size copy.existing.allow.disk.use", whySnapshotTuning},
		{"startup.mode.* copy.existing.*", "startup.mode does not use it"},
		{"mongo.errors.log.*", "every error is logged, without documents"},
		{"mongo.errors.deadletterqueue.*", whyDeadLetters},
		{"offset.partition.name", "it only finds the offset; positions are kept under TAILRACE_NAME"},
		{"server.api.*", "Tailrace does not pin the server's API"},
		{"output.schema.* collation header.converter* mongo.custom.auth.* mongodbaws.auth.* provider", whyNoEffect},
	},
}
