package migrate

import (
	"bytes"
	"encoding/json"
	"strings"
)

// outputSchema translates output.format=schema for the "key" or the "value".
func (t *translation) outputSchema(part string) {
	option, variable := "output.schema."+part, "MONGO_KAFKA_"+strings.ToUpper(part)+"_SCHEMA"
	if infer := "output.schema.infer.value"; part == "value" && t.flag(infer) {
		t.set(infer, variable, "infer")
		return
	}
	var compact bytes.Buffer
	switch text := t.takeKnown(option); {
	case text == "":
		t.set("output.format."+part, variable, "default")
	case json.Compact(&compact, []byte(text)) != nil:
		t.refuse(option, "it is not JSON")
	default:
		t.set(option, variable, compact.String())
	}
}
