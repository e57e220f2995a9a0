package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/setting"
)

func load(entries ...string) (Config, error) {
	environment := []string{"PATH=/bin", "TAILRACE_NAME=shop", "TAILRACE_WATCH=shop.*"}
	for _, entry := range entries {
		environment = append(environment, setting.Prefix+entry)
	}
	config, err := Load(environment)
	if err == nil {
		err = config.ForRun()
	}
	return config, err
}

func mustLoad(t *testing.T, entries ...string) plan.Settings {
	t.Helper()
	config, err := load(entries...)
	if err != nil {
		t.Fatal(err)
	}
	return config.Connector
}

func TestSettingsWorkAsPeopleTypeThem(t *testing.T) {
	clean := mustLoad(t, "WATCH=shop.orders,logs.*", "BUFFER=32MB", "DELIVERY=exactly-once", "COMPRESSION=zstd", "START_AT=2026-01-31T09:00:00Z")
	typed := mustLoad(t, "WATCH= shop.orders ,\r\n logs.*,\n", "BUFFER=32 mb", "DELIVERY=Exactly_Once\n", "compression= ZSTD,", "START_AT=2026-01-31 09:00:00z",
		"EXCLUDE=", "PORT=tcp://10.0.0.1:8383", "PORT_8383_TCP=x", "SERVICE_HOST=10.0.0.1",
		"SHOP_SERVICE_HOST=10.0.0.1", "SHOP_SERVICE_PORT_HTTP=8383", "SHOP_PORT=tcp://10.0.0.1:8383", "SHOP_PORT_8383_TCP_ADDR=10.0.0.1")
	if fmt.Sprint(clean) != fmt.Sprint(typed) || clean.Buffer != 32e6 || clean.Delivery != plan.ExactlyOnce {
		t.Errorf("clean %v\ntyped %v", clean, typed)
	}
	if every := mustLoad(t, "FORMAT=debezium", "HEARTBEAT_INTERVAL=5 S,").Heartbeats().Format.HeartbeatEvery; every != 5e9 {
		t.Errorf("the interval is %d", every)
	}
}

func TestEachFaultNamesItsVariable(t *testing.T) {
	for entries, want := range map[string]string{
		"NAME=.,":                               "NAME: use up to",
		"NAME=my shop":                          "NAME: use up to",
		"WATCH=,":                               "WATCH: required",
		"WATCH=admin.users":                     "WATCH: admin.users is internal",
		`WATCH=shop\..*`:                        "the only wildcard is *",
		"EXCLUDE=*":                             "EXCLUDE: it leaves nothing",
		"SCOPE=collection":                      "SCOPE: a collection's cursor",
		"BUFFER=64":                             "BUFFER: 64 B is too small",
		"BUFFER=lots":                           "BUFFER: \"lots\" is not a size",
		"TOPIC_PARTITIONS=-1":                   "TOPIC_PARTITIONS: \"-1\" is not a whole number",
		"TOPIC={table}":                         "TOPIC: ",
		"START_AT=2999-01-01T00:00:00Z":         "START_AT: ",
		"ENCODING=xml":                          "ENCODING: \"xml\" is not one of relaxed",
		"FROMAT=key":                            "FROMAT: no such setting; did you mean TAILRACE_FORMAT?",
		"BROKERS=kafka:9092":                    "did you mean TAILRACE_KAFKA_BROKERS?",
		"RULE_A_MATCH=shop.a|RULE_A_FROMAT=key": "did you mean TAILRACE_RULE_A_FORMAT?",
		"HTTP_PORT=8383":                        "HTTP_PORT: no such setting",
		"HEARTBEAT_INTERVAL=5000":               "such as 5s",
		`FIELDS_MASK="email,phone"`:             "without quotes",
		"FIELDS_MASK='email'":                   "without quotes",
		"FIELDS_MASK=[email]":                   "FIELDS_MASK: ",
		"FIELDS_MASK=email;phone":               "with commas",
		"FIELDS_EXCLUDE=cards[0].number":        "FIELDS_EXCLUDE: ",
		"FIELDS_MASK=updateDescription.updatedFields.email":            "start at the document: email",
		"FIELDS_RENAME=a.b=c|FIELDS_MASK=a.c":                          "the new name of a.b",
		"FIELDS_RENAME=a=x,b=x":                                        "the same name",
		"HTTP=8383":                                                    "HTTP: ",
		"PIPELINE=[{":                                                  "PIPELINE: not a JSON array",
		"FORMAT=document|FULL_DOCUMENT=off":                            "FULL_DOCUMENT: this format needs",
		"MONGO_URI=127.0.0.1":                                          "MONGO_URI: not a URI",
		"MONGO_URI=mongodb://u:s3cret/x@h":                             "MONGO_URI: not a URI",
		"MONGO_URI_FILE=/nowhere":                                      "MONGO_URI_FILE: ",
		"RULE_A_FORMAT=key":                                            "RULE_A_FORMAT: a rule is",
		"RULE_A_MATCH=,":                                               "RULE_A_MATCH: ",
		"RULE_A_MATCH=shop.a|RULE_A_BUFFER=1MiB":                       "RULE_A_BUFFER: a rule is",
		"RULE_A_MATCH=shop.a|RULE_A_FORMAT=xml":                        "RULE_A_FORMAT: ",
		"RULE_A_MATCH=shop.a|EXCLUDE=shop.a":                           "RULE_A_MATCH: \"shop.a\" can match nothing",
		"RULE_A_MATCH=shop.a|FORMAT=document|RULE_A_FULL_DOCUMENT=off": "RULE_A_FULL_DOCUMENT: ",
	} {
		_, err := load(strings.Split(entries, "|")...)
		if !setting.IsError(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v, want %q", entries, err, want)
		}
	}
}

func TestASecretFileMayEndInANewline(t *testing.T) {
	file := filepath.Join(t.TempDir(), "uri")
	if err := os.WriteFile(file, []byte("mongodb://app:s3cret@db:27017\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	mustLoad(t, "MONGO_URI_FILE="+file)
	config, err := load("MONGO_URI=mongodb://app:s3cret@db:27017", "FIELDS_MASK=email", "MASK_KEY=s3cret-s3cret-s3cret")
	if printed := fmt.Sprintf("%v %#v", config, config); err != nil || strings.Contains(printed, "s3cret") {
		t.Errorf("%v: %s", err, printed)
	}
}

func TestTheMostSpecificRuleWinsAndMasksAddUp(t *testing.T) {
	settings := mustLoad(t, "FIELDS_MASK=card", "RULE_A_MATCH=shop.users", "RULE_A_TOPIC=name", "RULE_A_FIELDS_MASK=email",
		"RULE_A_B_MATCH=shop.u*", "RULE_A_B_TOPIC=pattern", "RULE_A_B_FIELDS_MASK=phone")
	for name, want := range map[string]string{"users": "name card,phone,email", "uploads": "pattern card,phone", "orders": " card"} {
		profile := settings.For(change.Namespace{Database: "shop", Collection: name})
		if got := profile.Topic + " " + profile.Variables["FIELDS_MASK"]; got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}

func TestTheLaterRuleNameBreaksATie(t *testing.T) {
	settings := mustLoad(t, "RULE_PII_MATCH=shop.users", "RULE_PII_TOPIC=first", "RULE_PII2_MATCH=shop.users", "RULE_PII2_TOPIC=second")
	if got := settings.For(change.Namespace{Database: "shop", Collection: "users"}).Topic; got != "second" {
		t.Errorf("the topic is %s", got)
	}
}

func TestSnapshotDefaultFollowsTheFormatAndStartAt(t *testing.T) {
	for entry, want := range map[string]plan.Snapshot{"FORMAT=event": "initial", "FORMAT=key": "never", "START_AT=2026-01-31T09:00:00Z": plan.SnapshotUnlessStartAt} {
		if got := mustLoad(t, entry).Profiles[0].Snapshot; got != want {
			t.Errorf("%s gives %s", entry, got)
		}
	}
}

func TestRulesThatOverlapInTooManyWaysAreRefused(t *testing.T) {
	var entries []string
	for i := range 40 {
		entries = append(entries, fmt.Sprintf("RULE_R%d_MATCH=shop.*x%dy*", i, i))
	}
	if _, err := load(entries...); !setting.IsError(err) || !strings.Contains(err.Error(), "overlap") {
		t.Error(err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("PIPELINE", `[{"$match":{"a":1}}]`, "RULE_A_MATCH", "shop.a*")
	f.Fuzz(func(t *testing.T, name, value, otherName, otherValue string) {
		environment := []string{setting.Prefix + name + "=" + value, setting.Prefix + otherName + "=" + otherValue}
		if strings.Contains(strings.ToUpper(name+otherName), "FILE") {
			return
		}
		if config, err := Load(environment); err != nil && !setting.IsError(err) || err == nil && len(config.Connector.Profiles) == 0 {
			t.Fatalf("%q: %v", environment, err)
		}
	})
}
