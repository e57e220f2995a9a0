package migrate

import (
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
)

// samples returns one connector in each kind of file.
func samples(t testing.TB) map[string]string {
	all := map[string]string{}
	for _, name := range []string{"rest.json", "config.json", "shop.properties", "strimzi.yaml"} {
		text, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		all[name] = string(text)
	}
	return all
}

func TestEveryKindOfFileGivesTheSameOptions(t *testing.T) {
	all := samples(t)
	want, err := Read(strings.NewReader(all["rest.json"]), "")
	if err != nil || len(want) != 12 || want["collection.include.list"] != `shop\.orders,shop\.café_.*` {
		t.Fatal(want, err)
	}
	all["among others"] = "kind: KafkaConnect\nspec:\n  config:\n    a: [1]\n---\n" + all["strimzi.yaml"] + "---\n"
	all["with its tasks"] = strings.Replace(all["rest.json"], `"config"`, `"tasks":[{"task":0}],"type":"source","config"`, 1)
	all["from kubectl"] = `{"kind":"KafkaConnector","metadata":{"name":"shop"},"spec":{"config":` + all["config.json"] + "}}"
	all["with notes"] = "// ours\n" + strings.Replace(all["rest.json"], "{", "{ /* on purpose */", 1) + "\ncurl -d @shop.json http://connect:8083"
	all["trailing comma"] = strings.TrimSuffix(strings.TrimSpace(all["config.json"]), "}") + ",}"
	all["in a list"] = "[" + all["rest.json"] + "]"
	bare, _ := yaml.Marshal(want)
	nested := "  " + strings.ReplaceAll(string(bare), "\n", "\n  ")
	all["bare map"] = string(bare)
	all["quoted map"] = regexp.MustCompile(`(?m)^([\w.]+): ([\w.:/]+)$`).ReplaceAllString(string(bare), `"$1": "$2"`)
	all["REST body in YAML"] = "name: shop\nconfig:\n" + nested
	all["Confluent's resource"] = "kind: Connector\nmetadata: {name: other}\nspec:\n name: shop\n configs:\n" + nested
	for name, text := range all {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for form, text := range map[string]string{"as it is": text, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16": wide, "blank lines": "\n\n" + strings.TrimSpace(text), "trailing spaces": strings.ReplaceAll(text, "false\n", "false \n")} {
			if got, err := Read(strings.NewReader(text), ""); err != nil || !maps.Equal(got, want) {
				t.Errorf("%s, %s: %v, %v", name, form, got, err)
			}
		}
	}
}

func TestBadFileIsRefusedWithItsCause(t *testing.T) {
	strimzi := samples(t)["strimzi.yaml"]
	for text, want := range map[string]string{
		"":                                    "no connector.class",
		"{\n\"a\": 1\n\"b\": 2}":              "line 3",
		"curl -d '" + samples(t)["rest.json"]: "it is a script",
		strings.Repeat(samples(t)["rest.json"], 2):       "2 connectors",
		samples(t)["rest.json"] + `{"connector.class": `: "not JSON",
		`[{"name":"a"}]`:                   "one connector",
		`{"config":{"pipeline":[]}}`:       "write it as a string",
		strimzi + "    pipeline: [a]":      "line 21",
		strimzi + "---\n" + strimzi:        "2 connectors",
		"kind: KafkaConnect":               "0 connectors",
		strings.Repeat("#", largestFile+1): "1 MiB",
	} {
		if _, err := Read(strings.NewReader(text), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, not %q", text, err, want)
		}
	}
}

func TestColonsDoNotMakeAPropertiesFileYAML(t *testing.T) {
	got, err := Read(strings.NewReader("connector.class: MongoDb\ncollection.include.list: a\\\\.b"), "shop.properties")
	if err != nil || got["collection.include.list"] != `a\.b` {
		t.Error(got, err)
	}
}

func TestEveryKindOfWorkerFileGivesTheSameOptions(t *testing.T) {
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	want := Options{"bootstrap.servers": "k:9092", "key.converter": converter, "value.converter": converter, "offset.storage.topic": "o"}
	for _, text := range []string{
		"bootstrap.servers=k:9092\nkey.converter=@\nvalue.converter=@\noffset.storage.topic=o",
		"CONNECT_BOOTSTRAP_SERVERS=k:9092\nCONNECT_KEY_CONVERTER=@\nVALUE_CONVERTER=@\nOFFSET_STORAGE_TOPIC=o",
		"CONNECT_BOOTSTRAP_SERVERS: 'k:9092'\nCONNECT_KEY_CONVERTER: @\nCONNECT_VALUE_CONVERTER: \"@\"\nCONNECT_OFFSET_STORAGE_TOPIC: o",
		"kind: KafkaConnect\nspec:\n  bootstrapServers: k:9092\n  config:\n    offset.storage.topic: o\n---\n" + samples(t)["strimzi.yaml"],
	} {
		if got, err := ReadWorker(strings.NewReader(strings.ReplaceAll(text, "@", converter)), ""); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s gives %v, %v", text, got, err)
		}
	}
	if _, err := ReadWorker(strings.NewReader("broker.id=1"), ""); err == nil {
		t.Error("a broker's properties pass for a worker's")
	}
}
