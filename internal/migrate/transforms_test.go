package migrate

import (
	"strings"
	"testing"

	"tailrace/internal/change"
)

const (
	unwrapped = dz + "transforms=t\ntransforms.t.type=" + unwrapClass + "\n"
	outboxed  = dz + "transforms=t\ntransforms.t.type=io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter\n"
	routed    = "transforms=r\ntransforms.r.type=org.apache.kafka.connect.transforms.RegexRouter\n"
	filtered  = dz + "transforms=f\ntransforms.f.type=org.apache.kafka.connect.transforms.Filter\npredicates=p\n"
	replaced  = mk + "transforms=t\ntransforms.t.type=org.apache.kafka.connect.transforms.ReplaceField$Value\n"
)

var transformTranslations = []expectation{
	{unwrapped + "capture.mode=change_streams\ntransforms.t.add.headers=op\ntransforms.t.add.headers.prefix=\ntransforms.t.add.fields=\ntransforms.t.operation.header=true",
		[]string{"FULL_DOCUMENT=off", "!transforms.t.operation.header", `TRANSFORMS=[{"type":"ExtractNewDocumentState","add.headers":"op","add.headers.prefix":""}]`}},
	{outboxed + "transforms.t.route.topic.regex=(?<all>.*)\ntransforms.t.route.topic.replacement=${all}.events\ntransforms.t.tracing.operation.name=x",
		[]string{"FULL_DOCUMENT=", "?transforms.t.tracing.operation.name",
			`TRANSFORMS=[{"type":"MongoEventRouter","route.topic.regex":"(?<all>.*)","route.topic.replacement":"${all}.events"}]`}},
	{filtered + "transforms.f.predicate=p\ntransforms.f.negate=TRUE\npredicates.p.type=org.apache.kafka.connect.transforms.predicates.HasHeaderKey\npredicates.p.name=a",
		[]string{`TRANSFORMS=[{"type":"Filter","predicate":{"type":"HasHeaderKey","name":"a"},"negate":true}]`}},
	{replaced + "transforms.t.blacklist=a,b", []string{"?transforms.t.blacklist", `TRANSFORMS=[{"type":"ReplaceField$Value","exclude":"a,b"}]`}},
	{mk + "output.format.key=schema\noutput.format.value=schema\noutput.schema.infer.value=true\nvalue.converter.decimal.format=NUMERIC",
		[]string{"MONGO_KAFKA_KEY_SCHEMA=default", "MONGO_KAFKA_VALUE_SCHEMA=infer", "VALUE_CONVERTER_OPTIONS=decimal.format=numeric"}},
	{mk + "output.format.value=schema\n" + `output.schema.value={"type": "record", "name": "a", "fields": []}`,
		[]string{`MONGO_KAFKA_VALUE_SCHEMA={"type":"record","name":"a","fields":[]}`}},
}

func TestEachTransformBecomesItsSettings(t *testing.T) { expectSettings(t, transformTranslations) }

func TestRouterRenamesTheTopicsOfPatternsAndOfHeartbeats(t *testing.T) {
	settings := loaded(t, mustTranslate(t, dz+routed+"database.include.list=shop\nheartbeat.interval.ms=1\nprovide.transaction.metadata=true\n"+
		`transforms.r.regex=.*\\.([^.]+)`+"\ntransforms.r.replacement=cdc-$1")).Connector
	profile := settings.Profiles[0]
	got := settings.TopicOf(change.Namespace{Database: "shop", Collection: "new"}, "") + " " + profile.Format.HeartbeatName("app") + " " + profile.TransactionTopic
	if want := "cdc-new cdc-p cdc-transaction"; got != want {
		t.Errorf("the topics are %s, want %s", got, want)
	}
}

func TestUnreproducedTransformIsRefused(t *testing.T) {
	expectRefusals(t, []string{
		dz + "transforms=m\ntransforms.m.type=com.example.Mask", dz + routed + "transforms.r.replacement=a\ntransforms.r.regex=(?!a).*",
		dz + routed + "transforms.r.regex=.*\ntransforms.r.replacement=$1", unwrapped + "transforms.t.array.encoding=list", unwrapped + "transforms.t.predicate=p",
		filtered + "transforms.f.predicate=p\npredicates.p.type=com.example.Predicate",
		filtered + "transforms.f.predicate=p\npredicates.p.type=TopicNameMatches\npredicates.p.pattern=a*+",
		outboxed + "transforms.t.collection.fields.additional.placement=a:partition", outboxed + "transforms.t.collection.field.event.timestamp=at",
		mk + "transforms.t.type=TimestampRouter\ntransforms=t",
		mk + "transforms=t\ntransforms.t.type=InsertHeader\ntransforms.t.header=a\ntransforms.t.value.literal=b\nheader.converter=JsonConverter",
		mk + "output.format.value=schema\noutput.schema.value={", mk + "output.format.key=schema\n" + `output.schema.key={"type":"enum"}`,
	})
}

func TestRefusedClassIsToldTheNearestSetting(t *testing.T) {
	for class, want := range map[string]string{
		"io.debezium.transforms.Filter":                "TAILRACE_FILTER",
		"io.debezium.transforms.ContentBasedRouter":    "{doc.FIELD}",
		"io.debezium.transforms.ExtractNewRecordState": "ExtractNewDocumentState",
		"com.example.Other":                            "TAILRACE_PIPELINE",
	} {
		if _, err := translateText(dz + "transforms=t\ntransforms.t.condition=x\ntransforms.t.type=" + class); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, which lacks %s", class, err, want)
		}
	}
}

func TestRouterLeavesTheDeadLetterTopicAlone(t *testing.T) {
	settings := loaded(t, mustTranslate(t, dz+routed+"errors.tolerance=all\ntransforms.r.regex=.*\ntransforms.r.replacement=all")).Connector
	if got := settings.DeadLetterTopicOf(change.Namespace{Database: "a", Collection: "b"}); got != "app.dead-letters" {
		t.Error(got)
	}
}
