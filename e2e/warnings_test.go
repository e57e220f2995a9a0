//go:build e2e

package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestRunWarnsOfMistypedNamesMasksAndPipelines(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("users", "ordres")
	s.put("users", bson.M{"email": "a", "tenant": "acme"})
	s.exits(s.Start("FORMAT=document", "VALUE_CONVERTER=json").Wait(), 2, "TAILRACE_VALUE_CONVERTER", "no effect")

	s.Set(`PIPELINE={"$match":{"fullDocument.tenant":"acme"}}`)
	s.doctorFinds("mongodb pipelines", "ok")
	s.Set("FIELDS_MASK=emial", `PIPELINE={"$match":{"tenant":"acme","fullDocument.tenat":"acme"}}`)
	s.doctorFinds("mongodb pipelines", "warning", "tests tenant,", "fullDocument.tenant")
	bridge := s.Run()
	for _, mistake := range []string{s.NS("ordres"), "has emial", "tests tenant,", "the document's tenat,"} {
		bridge.AwaitLog(`"level":"WARN"`, mistake)
	}
}
