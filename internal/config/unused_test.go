package config

import (
	"slices"
	"strings"
	"testing"

	"tailrace/internal/change"
	"tailrace/internal/setting"
)

func TestSettingThatNoCollectionCanUseIsRefused(t *testing.T) {
	for entries, variable := range map[string]string{
		"FORMAT=document|VALUE_CONVERTER=json":        "VALUE_CONVERTER",
		"FORMAT=key|BEFORE=required":                  "BEFORE",
		"FORMAT=document|BEFORE=when-available":       "BEFORE",
		"FORMAT=outbox|FULL_DOCUMENT=lookup":          "FULL_DOCUMENT",
		"FORMAT=outbox|TOPIC=events":                  "TOPIC",
		"FORMAT=key|FIELDS_RENAME=a=b":                "FIELDS_RENAME",
		"FORMAT=debezium|DEBEZIUM_DELETES=rewrite":    "DEBEZIUM_DELETES",
		"FORMAT=debezium|MONGO_KAFKA_JSON=simplified": "MONGO_KAFKA_JSON",
		"FORMAT=debezium|OUTBOX_TOPIC=events":         "OUTBOX_TOPIC",
		"DEBEZIUM_TRANSFORM=unwrap":                   "DEBEZIUM_TRANSFORM",
		"CONNECTOR_JAVA=25":                           "CONNECTOR_JAVA",
		"SCHEMA_REGISTRY_URL=http://127.0.0.1:1":      "SCHEMA_REGISTRY_URL",
		"MASK_KEY=s3cret":                             "MASK_KEY",
		"HEARTBEAT_INTERVAL=5s":                       "HEARTBEAT_INTERVAL",

		"FORMAT=debezium|RULE_A_MATCH=shop.a|RULE_A_HEARTBEAT_INTERVAL=5s":                   "RULE_A_HEARTBEAT_INTERVAL",
		"RULE_A_MATCH=shop.a|RULE_A_FORMAT=key|RULE_A_BEFORE=required":                       "RULE_A_BEFORE",
		"BEFORE=required|RULE_A_MATCH=shop.*|RULE_A_FORMAT=key":                              "BEFORE",
		"RULE_A_MATCH=shop.a|RULE_A_FORMAT=outbox|RULE_B_MATCH=shop.b|RULE_B_OUTBOX_TOPIC=b": "RULE_B_OUTBOX_TOPIC",
	} {
		_, err := load(strings.Split(entries, "|")...)
		if !setting.IsError(err) || !strings.Contains(err.Error(), setting.Prefix+variable+": it has no effect") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", entries, err)
		}
	}
}

func TestSettingThatSomeCollectionCanUseOrThatRepeatsItsDefaultIsAccepted(t *testing.T) {
	for _, entries := range []string{
		"FORMAT=key|BEFORE=Off|FULL_DOCUMENT=off|CONNECTOR_JAVA=17|DEBEZIUM_TOMBSTONES=yes|AVRO_SCHEMA=envelope",
		"FORMAT=key|FIELDS_MASK=email|FIELDS_EXCLUDE=ssn", // a rename may lead to another format
		`FORMAT=key|BEFORE=required|PIPELINE={"$match":{"fullDocumentBeforeChange.paid":true}}`,
		"BEFORE=required|RULE_A_MATCH=shop.a|RULE_A_FORMAT=key",
		"VALUE_CONVERTER=json-schemas|RULE_A_MATCH=shop.a|RULE_A_FORMAT=debezium",
		"MASK_VALUE=x|RULE_A_MATCH=shop.a|RULE_A_FIELDS_MASK=email",
		"RULE_A_MATCH=shop.a*|RULE_A_FORMAT=outbox|RULE_B_MATCH=shop.ab|RULE_B_OUTBOX_TOPIC=b",
		"FORMAT=debezium|DEBEZIUM_TRANSFORM=outbox|OUTBOX_TOPIC=events|HEARTBEAT_INTERVAL=5s",
	} {
		if _, err := load(strings.Split(entries, "|")...); err != nil {
			t.Errorf("%s: %v", entries, err)
		}
	}
}

func TestEveryPrerequisiteIsOfASettingThatExists(t *testing.T) {
	for _, p := range prerequisites {
		for _, pattern := range p.settings {
			if !slices.ContainsFunc(names(byRule), func(name string) bool { return change.Glob(pattern, name) }) {
				t.Errorf("no setting is %s", pattern)
			}
		}
	}
}
