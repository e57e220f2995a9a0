package migrate

import (
	"cmp"
	"strings"
)

// cloudConverters has the converter for each value of Confluent Cloud's output.data.format and output.key.format.
var cloudConverters = map[string]string{
	"STRING":   "org.apache.kafka.connect.storage.StringConverter",
	"JSON":     "org.apache.kafka.connect.json.JsonConverter",
	"BSON":     "org.apache.kafka.connect.converters.ByteArrayConverter",
	"AVRO":     "io.confluent.connect.avro.AvroConverter",
	"JSON_SR":  "io.confluent.connect.json.JsonSchemaConverter",
	"PROTOBUF": "io.confluent.connect.protobuf.ProtobufConverter",
}

var cloudTable = table{
	same: []same{
		{"kafka.api.key", "KAFKA_USERNAME", nil},
		{"kafka.api.secret", "KAFKA_PASSWORD", nil},
	},
	fixed: []fixed{
		{"remove.field.on.schema.mismatch", "true", "a field that the schema lacks is always left out"},
		{"schema.context.name", "default", "put the context in the registry's URL, as /contexts/NAME, and remove the option"},
	},
	checked: []remarked{
		{"connection.ssl.* mongodb.auth.mechanism", whyKeystore},
	},
	obsolete: []remarked{
		{"linger.ms producer.batch.size", whySized},
		{"kafka.* cloud.* provider.integration.id auto.restart.on.user.error datapreview.*", "it belongs to Confluent Cloud"},
	},
}

// confluentCloud gives MongoDB's connector the options that Confluent Cloud derives from those of
// MongoDbAtlasSource. It follows the template in Confluent's connect-migration-utility.
func (t *translation) confluentCloud() {
	t.check("connector.class", "the records follow Confluent's description of MongoDbAtlasSource, and their bytes could not be compared with it: run --check")
	t.cloudAddresses()
	t.cloudOutput()
	t.assume("topic.creation.default.partitions", "1")
	t.assume("topic.creation.default.replication.factor", "3")
	t.apply("", cloudTable)
}

func (t *translation) cloudAddresses() {
	scheme := "mongodb+srv://"
	if t.choose("mongodb.instance.type", "MONGODB_ATLAS", "MONGODB_SELF_MANAGED") != "MONGODB_ATLAS" {
		scheme = "mongodb://"
	}
	host := t.take("connection.host")
	if host == "" {
		t.refuse("connection.host", "it is required")
	}
	t.ignore("connection.uri", "Confluent Cloud takes connection.host")
	t.assume("connection.uri", scheme+strings.TrimPrefix(t.reveal(host), scheme))
	t.set("connection.user", "MONGO_USERNAME", t.take("connection.user"))
	t.set("connection.password", "MONGO_PASSWORD", t.take("connection.password"))

	t.assume("producer.override.bootstrap.servers", t.reveal(t.take("kafka.endpoint")))
	t.set("kafka.api.key", "KAFKA_TLS", "true")
	t.set("kafka.api.key", "KAFKA_SASL", "plain")
	if t.left["kafka.api.secret"] == "" {
		t.check("kafka.api.secret", "set TAILRACE_KAFKA_USERNAME and TAILRACE_KAFKA_PASSWORD to an API key of the cluster and its secret")
	}
}

func (t *translation) cloudOutput() {
	formats := map[string]string{
		"key":   t.choose("output.key.format", "STRING", "JSON", "AVRO", "JSON_SR", "PROTOBUF"),
		"value": t.choose("output.data.format", "STRING", "JSON", "AVRO", "JSON_SR", "PROTOBUF", "BSON"),
	}
	// The value's format decides what the connector makes of the key too.
	output := cmp.Or(map[string]string{"STRING": "json", "BSON": "bson"}[formats["value"]], "schema")
	for _, part := range []string{"key", "value"} {
		converter := part + ".converter"
		t.derive(converter, cloudConverters[formats[part]])
		t.derive("output.format."+part, output)
		if formats[part] == "JSON" {
			t.assume(converter+".schemas.enable", "false")
		}
	}
	t.derive("output.json.formatter", formatters+t.choose("output.json.format", "DefaultJson", "ExtendedJson", "SimplifiedJson"))
	t.assume("value.converter.decimal.format", t.takeKnown("json.output.decimal.format"))
	t.assume("change.stream.document.key.as.key", "false")
	if output == "schema" {
		t.assume("output.schema.infer.value", "true")
	}
}

// derive sets an option that Confluent Cloud does not take from its users.
func (t *translation) derive(option, value string) {
	if !strings.EqualFold(t.left[option], value) {
		t.ignore(option, "Confluent Cloud derives it from output.data.format, output.key.format and output.json.format")
	}
	t.assume(option, value)
}
