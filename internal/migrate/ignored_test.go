package migrate

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestOptionThatNoConnectorDefinesIsListedWithTheNearestName(t *testing.T) {
	for options, want := range map[string]string{
		dz + "colection.include.list=a.b": "the nearest is collection.include.list",
		dz + "connect.timeout.ms=1":       "the nearest is mongodb.connect.timeout.ms",
		mk + "topic.sufix=x":              "the nearest is topic.suffix",
		mk + "flush.synchronously=true":   "there is no such option]",
	} {
		if got := fmt.Sprint(mustTranslate(t, options).Ignored); !strings.Contains(got, want) {
			t.Errorf("%s gives %s", options, got)
		}
	}
}

// The names that Connect, Debezium 2.0 to 3.7 and mongo-kafka 3.0 define, from their sources.
const (
	definedByConnect = `tasks.max tasks.max.enforce connector.plugin.version key.converter value.converter header.converter transforms predicates config.action.reload
		errors.retry.timeout errors.retry.delay.max.ms errors.tolerance errors.log.enable errors.log.include.messages topic.creation.groups
		exactly.once.support transaction.boundary transaction.boundary.interval.ms offsets.storage.topic`
	definedByDebezium = `binary.handling.mode capture.mode capture.mode.full.update.type capture.scope capture.start.op.time capture.target collection.exclude.list
		collection.include.list connect.backoff.initial.delay.ms connect.max.attempts connection.validation.timeout.ms converters cursor.max.await.time.ms
		cursor.oversize.handling.mode cursor.oversize.skip.threshold cursor.pipeline cursor.pipeline.order custom.metric.tags custom.sanitize.pattern
		database.exclude.list database.include.list errors.max.retries event.converting.failure.handling.mode event.processing.failure.handling.mode
		executor.shutdown.timeout.ms extended.headers.enabled field.exclude.list field.name.adjustment.mode field.renames filters.match.mode
		guardrail.collections.max heartbeat.interval.ms incremental.snapshot.chunk.size internal.log.position.check.enable json.serialization.mode
		legacy.snapshot.max.threads max.batch.size max.queue.size max.queue.size.in.bytes mongodb.authentication.class mongodb.authsource
		mongodb.connect.timeout.ms mongodb.connection.mode mongodb.connection.string.shard.params mongodb.heartbeat.frequency.ms mongodb.members.auto.discover
		mongodb.password mongodb.poll.interval.ms mongodb.server.selection.timeout.ms mongodb.socket.timeout.ms mongodb.ssl.enabled
		mongodb.ssl.invalid.hostname.allowed mongodb.ssl.keystore mongodb.ssl.truststore.type mongodb.task.id mongodb.user notification.enabled.channels
		openlineage.integration.enabled poll.dispatch.interval.ms poll.interval.ms post.processors provide.transaction.metadata query.fetch.size
		queue.provider.type retriable.restart.connector.wait.ms sanitize.field.names schema.name.adjustment.mode signal.data.collection signal.enabled.channels
		skip.messages.without.change skipped.operations snapshot.collection.filter.overrides snapshot.delay.ms snapshot.fetch.size
		snapshot.include.collection.list snapshot.locking.mode.custom.name snapshot.max.threads snapshot.mode snapshot.mode.custom.name snapshot.query.mode
		sourceinfo.struct.maker statistics.metrics.enabled streaming.delay.ms tombstones.on.delete topic.cache.size topic.delimiter topic.heartbeat.name
		topic.heartbeat.prefix topic.naming.strategy topic.transaction transaction.metadata.factory`
	definedByMongoKafka = `output.format.key output.format.value output.json.formatter output.schema.key output.schema.value output.schema.infer.value topic.mapper
		topic.separator topic.prefix topic.suffix topic.namespace.map pipeline batch.size publish.full.document.only
		publish.full.document.only.tombstone.on.delete change.stream.document.key.as.key change.stream.full.document.before.change change.stream.full.document
		change.stream.show.expanded.events collation poll.max.batch.size poll.await.time.ms collection startup.mode
		startup.mode.timestamp.start.at.operation.time startup.mode.copy.existing.pipeline startup.mode.copy.existing.namespace.regex copy.existing
		copy.existing.pipeline copy.existing.namespace.regex mongo.errors.tolerance mongo.errors.log.enable errors.deadletterqueue.topic.name
		mongo.errors.deadletterqueue.topic.name heartbeat.interval.ms heartbeat.topic.name offset.partition.name provider connection.ssl.truststore
		connection.ssl.keystorePassword server.api.version mongo.custom.auth.mechanism.enable mongo.custom.auth.mechanism.providerClass`
)

func TestNoDefinedOptionIsTakenForUnknown(t *testing.T) {
	for connector, defined := range map[string]string{dz + release + "4.0\n": definedByDebezium, mk + release + "4.0\n": definedByMongoKafka} {
		for option := range strings.FieldsSeq(definedByConnect + " " + defined) {
			// Under a release that is not known yet, a name that nothing takes is refused.
			_, err := translateText(connector + option + "=1")
			if refusal, _ := errors.AsType[Refusal](err); strings.Contains(refusal.Error(), "has no such option") {
				t.Errorf("%s: %v", option, err)
			}
		}
	}
}
