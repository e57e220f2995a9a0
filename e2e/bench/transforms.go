package main

import "maps"

// Each pair publishes the same bytes: the document as a struct, after its Connect schema.
var (
	unwrapped = variant("unwrap", "FORMAT=debezium", "DEBEZIUM_HEADERS=false", "KEY_CONVERTER=json-schemas", "VALUE_CONVERTER=json-schemas",
		`TRANSFORMS=[{"type":"ExtractNewDocumentState"}]`)
	debeziumUnwrapped = peer("debezium-unwrap", withOptions(debeziumConfig, map[string]string{
		"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true",
		"transforms": "unwrap", "transforms.unwrap.type": "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState",
	}), nil)

	asInferred         = variant("inferred", "FORMAT=mongo-kafka", "MONGO_KAFKA_PUBLISH=document", "MONGO_KAFKA_VALUE_SCHEMA=infer", "VALUE_CONVERTER=json-schemas")
	mongoKafkaInferred = peer(mongoKafkaName+"-inferred", withOptions(mongoKafkaConfig, map[string]string{
		"publish.full.document.only": "true", "output.format.value": "schema", "output.schema.infer.value": "true",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter",
	}), nil)
)

func withOptions(configure func(*trial) map[string]string, options map[string]string) func(*trial) map[string]string {
	return func(t *trial) map[string]string {
		config := configure(t)
		maps.Copy(config, options)
		return config
	}
}
