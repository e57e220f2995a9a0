package migrate

import (
	"maps"
	"os"
	"strings"
	"testing"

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
	want, err := Read(strings.NewReader(all["rest.json"]))
	if err != nil || len(want) != 12 || want["collection.include.list"] != `shop\.orders,shop\.café_.*` {
		t.Fatal(want, err)
	}
	all["among others"] = "kind: KafkaConnect\nspec:\n  config:\n    a: [1]\n---\n" + all["strimzi.yaml"] + "---\n"
	all["with its tasks"] = strings.Replace(all["rest.json"], `"config"`, `"tasks":[{"task":0}],"type":"source","config"`, 1)
	all["from kubectl"] = `{"kind":"KafkaConnector","metadata":{"name":"shop"},"spec":{"config":` + all["config.json"] + "}}"
	for name, text := range all {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for form, text := range map[string]string{"as it is": text, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16": wide, "blank lines": "\n\n" + strings.TrimSpace(text), "trailing spaces": strings.ReplaceAll(text, "false\n", "false \n")} {
			if got, err := Read(strings.NewReader(text)); err != nil || !maps.Equal(got, want) {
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
		"// ours\n" + samples(t)["rest.json"]: "line 1 is not JSON",
		`[{"name":"a"}]`:                      "one connector",
		`{"config":{"pipeline":[]}}`:          "write it as a string",
		strimzi + "    pipeline: [a]":         "line 21",
		strimzi + "---\n" + strimzi:           "2 resources",
		"kind: KafkaConnect":                  "0 resources",
		strings.Repeat("#", largestFile+1):    "1 MiB",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, not %q", text, err, want)
		}
	}
}
