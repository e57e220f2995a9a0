package migrate

import "testing"

const (
	unwrapped = dz + "transforms=t\ntransforms.t.type=" + unwrapClass + "\n"
	outboxed  = dz + "transforms=t\ntransforms.t.type=" + outboxClass + "\n"
	routed    = "transforms=r\ntransforms.r.type=" + routerClass + "\n"
)

var transformTranslations = []expectation{
	{unwrapped + "capture.mode=change_streams\ntransforms.t.add.fields=op,db,source.ts_ms,collection:c\ntransforms.t.add.headers=op\ntransforms.t.add.headers.prefix=",
		[]string{"FULL_DOCUMENT=", "?capture.mode", "DEBEZIUM_ADD_FIELDS=op=__op,source.db=__db,source.ts_ms=__source_ts_ms,source.collection=__c", "DEBEZIUM_ADD_HEADERS=op=op"}},
	{outboxed + "transforms.t.route.topic.replacement=${routedByValue}.events\ntransforms.t.collection.fields.additional.placement=type:header:kind,n:header",
		[]string{"OUTBOX_TOPIC={route}.events", "OUTBOX_HEADERS=type=kind,n", "FULL_DOCUMENT="}},
	{dz + routed + "collection.include.list=a.b,c.d\nheartbeat.interval.ms=1\ntransforms.r.regex=p\\.([^.]+)\\.(b)\ntransforms.r.replacement=$2_$1",
		[]string{"RULE_TOPIC1_TOPIC=b_a", "RULE_TOPIC2_TOPIC=p.c.d", "HEARTBEAT_TOPIC=__debezium-heartbeat.p"}},
	{mk + "collection=a\n" + routed + "transforms.r.regex=.*\ntransforms.r.replacement=all", []string{"TOPIC=all"}},
}

func TestEachTransformBecomesItsSettings(t *testing.T) { expectSettings(t, transformTranslations) }

func TestUnreproducedTransformIsRefused(t *testing.T) {
	expectRefusals(t, []string{
		dz + "transforms=m\ntransforms.m.type=org.apache.kafka.connect.transforms.MaskField$Value", dz + routed + "transforms.r.regex=(.*)",
		unwrapped + "transforms.t.flatten.struct=true", unwrapped + "transforms.t.array.encoding=document", unwrapped + "transforms.t.route.by.field=a",
		unwrapped + "transforms.t.add.fields=lsid", unwrapped + "transforms.t.predicate=p",
		outboxed + "transforms.t.collection.expand.json.payload=true", outboxed + "transforms.t.collection.fields.additional.placement=a:envelope",
		mk + "output.format.value=schema",
	})
}

func TestEveryOptionOfATransformIsDocumented(t *testing.T) {
	expectDocumented(t, "migrating.md", unwrapTable, outboxTable)
}
