//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"go.yaml.in/yaml/v4"

	"tailrace/e2e/harness"
	"tailrace/internal/config"
)

func TestSchemaAndParserAgreeOnTheManualsFilesAndOnMistakes(t *testing.T) {
	t.Parallel()
	var written strings.Builder
	harness.Must(t, config.WriteSchema(&written))
	schema, err := jsonschema.CompileString("tailrace.schema.json", written.String())
	harness.Must(t, err)

	files := map[string]bool{"connector_java: 17\ntopic_partitions: '3'\nkafka_tls: ${TLS}": true, "format: xml": false, "kafka_tls: maybe": false, "skip_operations: [read]": false,
		"rules: {a: {format: key}}": false, "rules: {a: {match: a.b, buffer: 2MiB}}": false}
	for _, block := range fencedBlock.FindAllStringSubmatch(fileText(t, "../docs/settings.md")+fileText(t, "../docs/guides/many-teams.md"), -1) {
		if strings.HasPrefix(block[1], "yaml") && !strings.HasPrefix(block[2], "#") {
			files[block[2]] = !strings.Contains(block[2], "fromat")
		}
	}
	for text, valid := range files {
		var parsed, plain any
		harness.Must(t, yaml.Unmarshal([]byte(text), &parsed))
		asJSON, err := json.Marshal(parsed)
		harness.Must(t, err)
		harness.Must(t, json.Unmarshal(asJSON, &plain))
		values, err := config.Read("t.yaml", []byte(text), []string{"TLS=true", "MONGO_URI=mongodb://db"})
		if err == nil {
			_, err = values.Load()
		}
		if bySchema := schema.Validate(plain); (bySchema == nil) != valid || (err == nil) != valid {
			t.Errorf("%s\nthe schema says %v, and the parser %v", text, bySchema, err)
		}
	}
}
