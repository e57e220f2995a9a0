package config

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"tailrace/connector/plan"
)

func TestEverySettingHasHelpAndAnExampleThatReadsBack(t *testing.T) {
	for _, declared := range Settings() {
		if !strings.HasSuffix(declared.Help, ".") {
			t.Errorf("%s needs a help tag of whole sentences", declared.Name)
		}
		values, err := Read("t.yaml", []byte(declared.exampleLine()), nil)
		_, generalErr := parse[Config](values.general, "")
		_, collectionErr := parse[plan.CollectionSettings](values.general, "")
		if err != nil || generalErr != nil || collectionErr != nil || (declared.Example != "") != (values.general[declared.Name] != "") {
			t.Errorf("%s: %v, %v, %v", declared.exampleLine(), err, generalErr, collectionErr)
		}
	}
}

func TestKindsAndChoicesComeFromTheTypes(t *testing.T) {
	for name, want := range map[string]string{"WATCH": "a list", "PIPELINE": string(Document), "FILTER": string(Document), "TOPIC_CONFIG": "a map",
		"BUFFER": "a size", "AVRO_SCHEMA": "text", "KAFKA_PASSWORD": "a secret", "ON_OVERSIZE": "stop, reference", "SKIP_OPERATIONS": "a list out of insert, "} {
		if got := lookUp(name).takes(func(choice string) string { return choice }); !strings.HasPrefix(got, want) {
			t.Errorf("%s takes %s", name, got)
		}
	}
}

func TestGeneratedReferenceIsUpToDate(t *testing.T) {
	for path, write := range map[string]func(io.Writer) error{"docs/all-settings.md": WriteMarkdown, "deploy/tailrace.schema.json": WriteSchema} {
		var want strings.Builder
		stored, err := os.ReadFile("../../" + path)
		if err := errors.Join(err, write(&want)); err != nil || string(stored) != want.String() {
			t.Errorf("%s is out of date (%v): run go generate ./cmd/tailrace", path, err)
		}
	}
}
