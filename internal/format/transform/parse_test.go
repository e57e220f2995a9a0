package transform

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestFaultyChainIsRefusedWithItsOption(t *testing.T) {
	for text, want := range map[string]string{
		`unwrap`:                                                                           "it is not a JSON list",
		`[{"field":"a"}]`:                                                                  "transform 1: type: it is required",
		`[{"type":"Filter"},{"type":"Cast"}]`:                                              "transform 2: type: write Cast$Key or Cast$Value",
		`{"type":"io.debezium.transforms.Filter"}`:                                         "TAILRACE_FILTER",
		`{"type":"RecordIsTombstone"}`:                                                     "is a predicate",
		`{"type":"Filter","predicate":"Filter"}`:                                           "the predicate of transform 1: type: Filter is not a predicate",
		`{"type":"Filter","negate":true}`:                                                  "negate: it needs a predicate",
		`{"type":"ReplaceField$Value","blacklist":"a"}`:                                    "blacklist: ReplaceField has no such option, only type, exclude",
		`{"type":"MaskField$Value","fields":{"a":1}}`:                                      "fields: give it once",
		`{"type":"MaskField$Value","fields":"a","Fields":"b"}`:                             "fields: give it once",
		`{"type":"HoistField$Key","field":"a\u0000"}`:                                      "zero byte",
		`{"type":"Cast$Key","spec":"a:int8,string"}`:                                       `spec: "string" is not field:type`,
		`{"type":"InsertField$Key","offset.field":"a"}`:                                    "sink connector",
		`{"type":"InsertHeader","header":"a","value.literal":"[1]"}`:                       "value.literal",
		`{"type":"HeaderFrom$Key","fields":"a,b","headers":"a","operation":"copy"}`:        "as many names",
		`{"type":"TimestampConverter$Key","target.type":"string"}`:                         "format: it is required",
		`{"type":"TimestampConverter$Key","target.type":"Date","format":"YYYY"}`:           "the letter Y is written, but not read",
		"{\"type\":\"ExtractField$Key\",\"field\":\"`a\",\"field.syntax.version\":\"v2\"}": "backtick",
	} {
		if err := new(Chain).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
}

func TestChainIsReadAsPeopleTypeIt(t *testing.T) {
	var chain Chain
	text := " [\n{\"Type\": \" org.apache.kafka.connect.transforms.regexrouter\", \"regex\": \"a{1,}(.*)\", \"replacement\": \" b,]$1 \", \"negate\": null,},\n],\n"
	if err := chain.UnmarshalText([]byte(text)); err != nil || chain.Route("aac") != "b,]c" {
		t.Errorf("it gives %q, %v", chain.Route("aac"), err)
	}
}

func TestPathOfSyntaxV2IsSplitAsInKafka(t *testing.T) {
	for path, want := range map[string][]string{
		"a.b": {"a", "b"}, "a.": {"a", ""}, "`a.b`.c": {"a.b", "c"}, "a`b.`c`d`": {"a`b", "c`d"}, "`a\\`.b`.c": {"a`.b", "c"}, "`a`.": {"a", ""},
	} {
		if got, err := splitPath(path); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %q, %v", path, got, err)
		}
	}
}

func TestEveryTypeAndOptionIsInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/transforms.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range kinds {
		for _, name := range append(strings.Fields(k.options), k.name) {
			if !strings.Contains(string(page), "`"+name+"`") {
				t.Errorf("docs/transforms.md lacks %s of %s", name, k.name)
			}
		}
	}
}
