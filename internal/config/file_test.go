package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"tailrace/internal/change"
	"tailrace/internal/setting"
)

const sample = `# The shop team's connector.
name: shop
watch:
  - shop.orders
  - shop.users
mongo_uri: ${SOURCE}
kafka_tls: true
topic_partitions: 6
topic_config:
  retention.ms: 86400000
  cleanup.policy: [compact, delete]
fields_rename: {address.zip: postcode}
rules:
  pii:
    match: shop.users
    fields_mask: [email, phone]
    pipeline:
      - $match: {operationType: insert}
`

const source = "SOURCE=mongodb://app:s3cret@db"

func loadFile(text string, environment ...string) (Config, error) {
	values, err := Read("t.yaml", []byte(text), environment)
	if err != nil {
		return Config{}, err
	}
	config, err := values.Load()
	if err == nil {
		err = config.ForAll()
	}
	return config, values.Locate(err)
}

func mustLoadFile(t *testing.T, text string, environment ...string) Config {
	t.Helper()
	config, err := loadFile(text, environment...)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

// meaning leaves out how the settings were spelt.
func meaning(config Config) Config {
	for i := range config.Connector.Profiles {
		config.Connector.Profiles[i].Variables = nil
	}
	return config
}

func TestFileMeansWhatItsVariablesDo(t *testing.T) {
	want, err := load("WATCH=shop.orders,shop.users", "MONGO_URI=mongodb://app:s3cret@db", "KAFKA_TLS=true", "TOPIC_PARTITIONS=6",
		"TOPIC_CONFIG=retention.ms=86400000,cleanup.policy=[compact,delete]", "FIELDS_RENAME=address.zip=postcode",
		"RULE_PII_MATCH=shop.users", "RULE_PII_FIELDS_MASK=email,phone", `RULE_PII_PIPELINE=[{"$match": {"operationType": "insert"}}]`)
	if err != nil {
		t.Fatal(err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"clean":           sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + sample,
		"UTF-16":          utf16,
		"markers":         "---\n" + sample + "\n---\n",
		"letter case":     strings.NewReplacer("kafka_tls: true", "Kafka-TLS: Yes", "rules:", "RULES:", "match: s", "Match: s", "\nname:", "\nTAILRACE_NAME:").Replace(sample),
		"quotes":          strings.NewReplacer("true", `"true"`, ": 6", `: '6'`, "86400000", `"86400000"`).Replace(sample),
		"commas":          strings.NewReplacer("[email, phone]", "email, phone,", "shop.orders", "shop.orders,").Replace(sample),
		"empty entries":   sample + "exclude:\nfilter: {}\nformat: ''\n",
		"JSON in a block": strings.Replace(sample, "\n      - $match: {operationType: insert}", " |\n      [{\"$match\":\n      {\"operationType\": \"insert\"}}]", 1),
		"merge":           strings.Replace(sample, "match: shop.users", "<<: {match: shop.users, fields_mask: card}", 1),
		"alias":           strings.NewReplacer("- shop.users", "- &users shop.users", "match: shop.users", "match: *users").Replace(sample),
	} {
		if got, err := loadFile(text, source); err != nil || !reflect.DeepEqual(meaning(got), meaning(want)) {
			t.Errorf("%s: %v\n got %v\nwant %v", name, err, got, want)
		}
	}
}

func TestVariablesOverrideTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "uri")
	if err := os.WriteFile(file, []byte("mongodb://other"), 0o600); err != nil {
		t.Fatal(err)
	}
	config := mustLoadFile(t, sample, source, "TAILRACE_NAME=staging", "TAILRACE_RULE_PII_FIELDS_MASK=card", "TAILRACE_MONGO_URI_FILE="+file, "TAILRACE_KAFKA_TLS=")
	users := config.Connector.For(change.Namespace{Database: "shop", Collection: "users"})
	if config.Connector.Name != "staging" || fmt.Sprint(users.Format.Fields.Mask) != "[card]" || users.Pipeline == "" || config.Mongo.URI != "" || !config.Kafka.TLS {
		t.Errorf("%+v", config)
	}
}

func TestRulesOfAFileStayApartWhereTheirVariablesWouldNot(t *testing.T) {
	config := mustLoadFile(t, "name: a\nwatch: a.*\nrules:\n  x: {match: a.x, format: outbox, outbox_topic: one}\n  x-outbox: {match: a.y, topic: two}")
	x, y := config.Connector.For(change.Namespace{Database: "a", Collection: "x"}), config.Connector.For(change.Namespace{Database: "a", Collection: "y"})
	if x.Format.Outbox.Topic != "one" || y.Topic != "two" {
		t.Errorf("the topics are %s and %s", x.Format.Outbox.Topic, y.Topic)
	}
}

func TestAnySettingThatTakesJSONTakesYAML(t *testing.T) {
	mustLoadFile(t, `{name: a, watch: a.b, format: mongo-kafka, value_converter: json,
  mongo_kafka_value_schema: {type: record, name: r, fields: [{name: operationType, type: string}]},
  transforms: [{type: RegexRouter, regex: "(?<topic>.*)", replacement: "$${topic}"}]}`)
}

func filterOf(text string, environment ...string) (string, error) {
	config, err := loadFile("name: a\nwatch: a.b\nfilter: "+text, environment...)
	if err != nil {
		return "", err
	}
	return bson.Raw(config.Connector.Profiles[0].Filter).String(), nil
}

func TestQueryInYAMLKeepsOrderAndTypes(t *testing.T) {
	for text, want := range map[string]string{
		"{z: 1, a: 1.0, m: 5000000000}":           `{"z": {"$numberInt":"1"},"a": {"$numberDouble":"1.0"},"m": {"$numberLong":"5000000000"}}`,
		"{a: '1', b: 'true', c: True, d: no}":     `{"a": "1","b": "true","c": true,"d": "no"}`,
		"{a: 1e3, b: -.inf, c: 0x10, d: ~}":       `{"a": {"$numberDouble":"1000.0"},"b": {"$numberDouble":"-Infinity"},"c": {"$numberInt":"16"},"d": null}`,
		"{a: 9007199254740993}":                   `{"a": {"$numberLong":"9007199254740993"}}`,
		"{a: {$numberLong: 5}}":                   `{"a": {"$numberLong":"5"}}`,
		"{a: {$numberDecimal: 1.10}}":             `{"a": {"$numberDecimal":"1.10"}}`,
		"{a: {$oid: 012345678901234567890123}}":   `{"a": {"$oid":"012345678901234567890123"}}`,
		"{a: {$date: 1970-01-02}}":                `{"a": {"$date":{"$numberLong":"86400000"}}}`,
		"{$expr: {$eq: [$$ROOT.a, $b]}}":          `{"$expr": {"$eq": ["$$ROOT.a","$b"]}}`,
		"{a: ${N}, b: {$numberInt: ${N}}}":        `{"a": "7","b": {"$numberInt":"7"}}`,
		"{a: $${N}, b: ${NONE:-x y}, c: x${N}y}":  `{"a": "${N}","b": "x y","c": "x7y"}`,
		`'{"a": ${N}, "b": "${QUOTE}"}'`:          `{"a": {"$numberInt":"7"},"b": "\",\"c\":\""}`,
		"${QUERY} # or ${NONE}, which is not set": `{"a": true}`,
	} {
		if got, err := filterOf(text, "N=7", `QUOTE=","c":"`, `QUERY={"a":true}`); got != want || err != nil {
			t.Errorf("%s: %v\n got %s\nwant %s", text, err, got, want)
		}
	}
}

func TestValueOfAVariableNeverBecomesYAML(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`x([a\n :#'"\\\[\]{},&*!\x{FDD0}0\x{FDD1}é]|\$\{V\}|\nformat: key)*x`).Draw(t, "value")
		config, err := loadFile("name: a\nwatch: a.b\nhttp_token: ${V}\nfilter: {a: [${V}]}", "V="+value)
		if err != nil || string(config.Admin.Token) != value || bson.Raw(config.Connector.Profiles[0].Filter).Lookup("a", "0").StringValue() != value {
			t.Fatalf("%v: %q", err, string(config.Admin.Token))
		}
	})
}

func TestEachFaultInAFileGivesItsLineAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"fromat: key":                           ":3: fromat: no such setting; did you mean format?",
		"format: xml":                           `:3: format: "xml" is not one of`,
		"Name: b":                               ":3: this key is already on line 1",
		"name: b":                               ":3: this key is already on line 1",
		"\n\nbuffer: 1":                         ":5: buffer: 1 B is too small",
		"debezium_prefix: x":                    ":3: debezium_prefix: it has no effect",
		"topic: {db}":                           ":3: topic: it takes one value; put quotes",
		"audit_topic: {name}.audit":             "put quotes around",
		"exclude: [*.users]":                    "put quotes around",
		"exclude:\n\t- a.c":                     ":4: not valid YAML",
		"format:\u00a0key\nkey: id":             "non-breaking space",
		"topic: ${NONE}":                        ":3: topic: the variable NONE is not set",
		"topic: ${ NONE }":                      ":3: topic: ${…} takes the name",
		"filter: {state:paid}":                  ":3: filter: this field has no value",
		"filter:\n  zip: 01234":                 ":4: filter: remove the leading zero",
		"filter:\n  zip: 09234":                 ":4: filter: remove the leading zero",
		"filter: {a: 99999999999999999999}":     "does not fit 64 bits",
		"filter: {a: 2026-01-31}":               "write {$date: …}",
		"filter: {a: 1, a: 2}":                  "already on line 3",
		"pipeline:\n  - $group: {}":             ":3: pipeline: stage 1",
		"rules: [a]":                            ":3: rules: write a map",
		"rules:\n  r:\n    format: key":         ":4: r: a rule needs a match",
		"rules:\n  r:\n    match: x.y":          `:5: match: "x.y" can match nothing`,
		"rules:\n  r:\n    buffer: 2MiB":        ":5: buffer: it cannot differ",
		"rules:\n  r: {match: a.b, key: x}":     ":4: key: ",
		"rules:\n  r: {match: a.b}\n  R: {}":    ":5: an earlier rule",
		"---\nname: b":                          ":4: a second document",
		"filter: &a {a: *a}":                    "nested too deeply",
		"format: \xff":                          ":3: not valid YAML",
		"mongo_uri: mongodb://u:s3cret/x@h":     ":3: mongo_uri: not a URI",
		"mongo_uri:mongodb://u:s3cret@h":        "line 3",
		"mongo_uri mongodb://u:s3cret@h: x":     ":3: write each setting",
		"kafka_password: *s3cret":               ":3: not valid YAML",
		"kafka_password: !s3cret":               ":3: put quotes",
		"kafka_password: &s3cret":               ":3: put quotes",
		"kafka_password: [s3cret]":              ":3: kafka_password: it takes one value",
		"kafka_password: \"s3cret\nformat: key": "line 3",
		"exclude:\n  kafka_password: s3cret":    ":4: exclude: kafka_password is a setting of its own",
	} {
		_, err := loadFile("name: a\nwatch: a.b\n" + text + "\n")
		if message := fmt.Sprint(err); !setting.IsError(err) || !strings.HasPrefix(message, "t.yaml:") || !strings.Contains(message, want) || strings.Contains(message, "s3cret") {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func TestFaultIsLocatedWhereverItIsFound(t *testing.T) {
	values, _ := Read("t.yaml", []byte(sample), []string{source, "TAILRACE_NAME=b"})
	bad := func(variable string) error { return setting.Invalid(variable, errors.New("bad")) }
	got := values.Locate(errors.Join(fmt.Errorf("start: %w", bad("PIPELINE")), bad("NAME"), bad("BEFORE")))
	if want := "start: t.yaml:17: pipeline: bad\nTAILRACE_NAME: bad\nt.yaml: before: bad"; got.Error() != want {
		t.Errorf("got %q", got)
	}
}

func TestAliasesThatMultiplyAreRefused(t *testing.T) {
	text := "a0: &a0 [x, x]\n"
	for i := range 60 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	if _, err := loadFile(text); !strings.Contains(fmt.Sprint(err), "repeat too much") {
		t.Error(err)
	}
}

func TestFileCanBeCheckedWithoutItsSecrets(t *testing.T) {
	values, err := ReadWithoutSecrets("t.yaml", []byte(sample+"    mask_key_file: /run/secrets/key\nkafka_sasl: plain\nkafka_username: a\nkafka_password: ${P}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	if config, err := values.Load(); err != nil || config.ForAll() != nil {
		t.Error(err, config.ForAll())
	}
}

func TestOnlyAChangeOfAFixedSettingRefusesAReload(t *testing.T) {
	running := mustLoadFile(t, sample, source)
	for entry, refused := range map[string]bool{"NAME=b": true, "CHECKPOINT_TOPIC=b": true, "KAFKA_BROKERS=b:1": true, "HTTP=off": true, "MONGO_URI=mongodb://b": true,
		"KAFKA_TLS=yes": false, "HTTP=127.0.0.1:8383": false, "WATCH=shop.*": false, "BUFFER=8MiB": false, "LOG_LEVEL=warning": false} {
		name, _, _ := strings.Cut(entry, "=")
		err := mustLoadFile(t, sample, source, setting.Prefix+entry).CheckReload(running)
		if strings.Contains(fmt.Sprint(err), name+": it cannot change") != refused {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestWrittenFileMeansTheSameAsItsVariables(t *testing.T) {
	awkward := rapid.StringMatching(`(a|null|~|true|off|007|1e3|2026-01-31|<<|\$\{V\}|\$\$\{V\}|\$\{V:-x\}|\$\{a:b\}|[ :#'"\\*&!{}\[\]$\n-]){1,4}`)
	rapid.Check(t, func(t *rapid.T) {
		text := awkward.Draw(t, "text")
		environment := []string{"TAILRACE_WATCH=*.users,shop.*", "TAILRACE_HTTP_TOKEN=" + text, "TAILRACE_KAFKA_TLS=yes", "TAILRACE_KAFKA_OAUTH_SCOPES=a," + text,
			"TAILRACE_TOPIC_CONFIG=retention.ms=5,cleanup.policy=compact", "TAILRACE_RULE_R1_MATCH=shop.a", "TAILRACE_RULE_R1_TOPIC_PARTITIONS=3",
			fmt.Sprintf(`TAILRACE_RULE_R1_FILTER={"z":{"$in":[%s,1.0,1e3,2,-0.0,null,{},[],{"$numberLong":"3"}]},"a":{%[1]s:true}}`, quote(text))}
		want, err := Load(environment)
		if err != nil {
			t.Fatal(err)
		}
		written, err := YAML(environment)
		if err != nil {
			t.Fatal(err)
		}
		values, err := Read("t.yaml", written, nil)
		if got, loadErr := values.Load(); err != nil || loadErr != nil || !reflect.DeepEqual(meaning(got), meaning(want)) {
			t.Fatalf("%v, %v:\n%s", err, loadErr, written)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add(sample)
	f.Add("filter: &a {a: [1.5, {$date: 2026-01-31}, $${A}], <<: {b: ~}}\nsnapshot_filter: *a")
	f.Fuzz(func(t *testing.T, text string) {
		values, err := Read("t.yaml", []byte(text), []string{source})
		if lower := strings.ToLower(text); err == nil && !strings.Contains(lower, "file") && !strings.Contains(lower, "directory") && !strings.Contains(lower, "schema") {
			_, err = values.Load()
		}
		if err != nil && !setting.IsError(err) {
			t.Fatal(err)
		}
	})
}
