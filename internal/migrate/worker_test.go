package migrate

import (
	"strings"
	"testing"

	"tailrace/internal/broker"
)

var (
	bareDebezium = "name=app\n" + strings.TrimPrefix(dz, converted)
	plainWorker  = worker + "key.converter=StringConverter\nvalue.converter=JsonConverter\nvalue.converter.schemas.enable=false\n"
)

var deployments = []expectation{
	{bareDebezium + "value.converter.schemas.enable=false", []string{"VALUE_CONVERTER=json-schemas", "?value.converter", "!value.converter.schemas.enable"}},
	{bareDebezium + "value.converter.schemas.enable=true" + plainWorker, []string{"KEY_CONVERTER=string", "VALUE_CONVERTER=json", "!value.converter.schemas.enable"}},
	{bareDebezium + "value.converter=JsonConverter" + plainWorker, []string{"VALUE_CONVERTER=json-schemas"}},
	{dz + plainWorker + "exactly.once.source.support=enabled\nproducer.compression.type=gzip\nbootstrap.servers=a:1",
		[]string{"DELIVERY=exactly-once", "COMPRESSION=gzip", "KAFKA_BROKERS=a:1", "KAFKA_TLS="}},
	{dz + "producer.override.compression.type=lz4\ntopic.creation.default.partitions=6" + plainWorker + "exactly.once.source.support=preparing\nproducer.compression.type=gzip\ntopic.creation.enable=false",
		[]string{"DELIVERY=", "COMPRESSION=lz4", "TOPIC_PARTITIONS=", "!topic.creation.default.partitions"}},
	{dz + plainWorker + "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\nssl.truststore.type=PEM\nssl.truststore.location=/ca.pem\nsasl.jaas.config=x required username=worker password=w;\n" +
		`producer.sasl.jaas.config=org.example.Module required username='a b' password="p\"; w=1";`,
		[]string{"KAFKA_TLS=true", "KAFKA_TLS_CA=/ca.pem", "KAFKA_SASL=scram-sha-512", "KAFKA_USERNAME=a b", `KAFKA_PASSWORD=p"; w=1`}},
	{dz + plainWorker + "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI", []string{"KAFKA_SASL=", "?producer.override.security.protocol"}},
	{dz + "mongodb.user=u\nmongodb.password=${dir:/s:password}" + plainWorker + "config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider\n" +
		"security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n" + `sasl.jaas.config=m required username="k" password="${dir:/k:password}";`,
		[]string{"MONGO_PASSWORD=${directory:/s:password}", "KAFKA_PASSWORD=${directory:/k:password}"}},
}

func TestConnectorInheritsFromItsWorkerAsInConnect(t *testing.T) {
	expectSettings(t, deployments)
	const shared = "offset.storage.topic=shared"
	for options, want := range map[string]string{dz + plainWorker + shared: "shared", dz + "offsets.storage.topic=own" + plainWorker + shared: "own"} {
		if got := mustTranslate(t, options).OffsetsTopic; got != want {
			t.Errorf("the offsets are in %s, not %s", got, want)
		}
	}
	if _, err := translateText(dz + plainWorker + "producer.partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner"); err == nil {
		t.Error("the worker's partitioner is passed over")
	}
}

func TestGuessThatTheLastRecordContradictsIsRefused(t *testing.T) {
	const wrapped = `{"schema":{"type":"string"},"payload":"x"}`
	headers := []broker.Header{{Key: "__debezium.context.taskId"}}
	for _, c := range []struct {
		options, key, value string
		headers             []broker.Header
		want                string
	}{
		{bareDebezium, wrapped, wrapped, headers, ""},
		{bareDebezium, wrapped, `{"after":"{}"}`, headers, "value that is JSON without a schema"},
		{bareDebezium, "Struct{id=1}", wrapped, headers, "key that is plain text"},
		{bareDebezium, "\x00\x00\x00\x00\x07\x021", wrapped, headers, "registry"},
		{bareDebezium, wrapped, wrapped, nil, versionFlag},
		{bareDebezium + release + "2.7", wrapped, wrapped, nil, ""},
		{bareDebezium + plainWorker, "Struct{id=1}", "{}", headers, ""},
		{strings.TrimPrefix(mk, converted) + "output.format.value=bson", wrapped, "\x05\x00\x00\x00\x00", nil, ""},
	} {
		got := mustTranslate(t, c.options).contradiction(&broker.Record{Key: []byte(c.key), Value: []byte(c.value), Headers: c.headers})
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%q and %q give %q, not %q", c.key, c.value, got, c.want)
		}
	}
}
