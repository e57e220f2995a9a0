package migrate

import "testing"

const cloud = "name=app\nconnector.class=MongoDbAtlasSource\nconnection.host=c.example.com\nconnection.user=u\nconnection.password=p@\ndatabase=shop\n"

var cloudTranslations = []expectation{
	{cloud + "kafka.api.key=k\nkafka.api.secret=s\nkafka.endpoint=SASL_SSL://k.example.com:9092\noutput.json.format=SimplifiedJson", []string{
		"MONGO_URI=mongodb+srv://c.example.com", "MONGO_PASSWORD=p@", "KAFKA_SASL=plain", "KAFKA_TLS=true", "KAFKA_PASSWORD=s", "KAFKA_BROKERS=SASL_SSL://k.example.com:9092",
		"KEY_CONVERTER=string", "VALUE_CONVERTER=string", "MONGO_KAFKA_JSON=simplified", "MONGO_KAFKA_TOKEN_KEY=true", "TOPIC_REPLICAS=3", "?connector.class"}},
	{cloud + "mongodb.instance.type=MONGODB_SELF_MANAGED\nconnection.host=a:1/?replicaSet=rs\nchange.stream.document.key.as.key=true\nvalue.converter=JsonConverter\noutput.key.format=JSON",
		[]string{"MONGO_URI=mongodb://a:1/?replicaSet=rs", "MONGO_KAFKA_TOKEN_KEY=", "KEY_CONVERTER=json", "VALUE_CONVERTER=string", "!value.converter", "?kafka.api.secret"}},
}

func TestConfluentCloudBecomesMongoDBsConnector(t *testing.T) {
	expectSettings(t, cloudTranslations)
	expectRefusals(t, []string{cloud + "connection.host=", cloud + "output.data.format=XML", cloud + "remove.field.on.schema.mismatch=false"})
}
