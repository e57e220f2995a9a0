package migrate

import "testing"

const (
	avroValues = "value.converter=io.confluent.connect.avro.AvroConverter\nvalue.converter.schema.registry.url=http://registry.example.com/\n"
	avroKeys   = "key.converter=AvroConverter\nkey.converter.schema.registry.url=http://registry.example.com\n"
)

func TestConfluentsConvertersBecomeTheirSettings(t *testing.T) {
	expectSettings(t, []expectation{
		{dz + avroKeys + avroValues + "schema.name.adjustment.mode=avro_unicode\nfield.name.adjustment.mode=avro",
			[]string{"KEY_CONVERTER=avro", "VALUE_CONVERTER=avro", "SCHEMA_REGISTRY_URL=http://registry.example.com", "DEBEZIUM_SCHEMA_NAMES=avro_unicode"}},
		{dz + avroKeys + avroValues + "value.converter.auto.register.schemas=false\nvalue.converter.connect.meta.data=False\nvalue.converter.enhanced.avro.schema.support=true\n" +
			"value.converter.value.subject.name.strategy=io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
			[]string{"SCHEMA_REGISTRY_AUTO_REGISTER=false", "KEY_CONVERTER_OPTIONS=auto.register.schemas=true", "VALUE_CONVERTER_OPTIONS=connect.meta.data=false,subject.name.strategy=topic-record"}},
		{dz + avroValues + "value.converter.basic.auth.credentials.source=USER_INFO\nvalue.converter.basic.auth.user.info=ann:a:b\nvalue.converter.use.latest.version=true",
			[]string{"SCHEMA_REGISTRY_USERNAME=ann", "SCHEMA_REGISTRY_PASSWORD=a:b"}},
		{mk + "value.converter=ProtobufConverter\nvalue.converter.schema.registry.url=https://ann:a%40b@registry.example.com\nvalue.converter.optional.for.nullables=true",
			[]string{"VALUE_CONVERTER=protobuf", "SCHEMA_REGISTRY_URL=https://registry.example.com", "SCHEMA_REGISTRY_PASSWORD=a@b", "VALUE_CONVERTER_OPTIONS=optional.for.nullables=true"}},
		{mk + "value.converter=JsonSchemaConverter\nvalue.converter.schema.registry.url=${env:REGISTRY}\nvalue.converter.bearer.auth.token=t\n" +
			"value.converter.schema.registry.ssl.truststore.type=PEM\nvalue.converter.schema.registry.ssl.truststore.location=/no/ca.pem",
			[]string{"VALUE_CONVERTER=json-schema-registry", "SCHEMA_REGISTRY_URL=${env:REGISTRY}", "SCHEMA_REGISTRY_TOKEN=t", "SCHEMA_REGISTRY_TLS_CA=/no/ca.pem"}},
	})
}

func TestMigrationSaysThatAConvertersBytesWereNotCompared(t *testing.T) {
	if m := mustTranslate(t, dz+avroValues); !names(m.Checks, "value.converter") {
		t.Errorf("the checks are %v", m.Checks)
	}
}

func TestConverterOptionThatWouldChangeBytesIsRefused(t *testing.T) {
	expectRefusals(t, []string{
		dz + avroValues + "value.converter.auto.register.schemas=false\nvalue.converter.use.latest.version=true",
		dz + avroValues + "value.converter.use.schema.id=7",
		dz + avroValues + "value.converter.value.subject.name.strategy=com.example.Strategy",
		dz + avroValues + "value.converter.rule.executors=encrypt",
		dz + avroKeys + "value.converter=AvroConverter\nvalue.converter.schema.registry.url=http://other.example.com",
		dz + "value.converter=io.apicurio.registry.utils.converter.AvroConverter",
		dz + avroValues + "topic.delimiter=_",
	})
}

func TestEveryConverterOptionIsDocumented(t *testing.T) {
	expectDocumented(t, "converters.md", table{fixed: registryTable.fixed, checked: registryTable.checked})
}
