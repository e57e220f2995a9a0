package source

import (
	"fmt"
	"testing"
)

func pipelineOf(t *testing.T, text string) (pipeline Pipeline) {
	t.Helper()
	if err := pipeline.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return pipeline
}

func TestProjectionHasEveryPathThatAStageTakesFromTheDocument(t *testing.T) {
	for text, want := range map[string]string{
		`[{"$unset":"fullDocument.a"},{"$unset":["lsid","fullDocument.b.c"]}]`:         "{[a b.c] []}",
		`{"$project":{"fullDocument":{"a":0,"b":{"c":false}},"lsid":0}}`:               "{[a b.c] []}",
		`{"$set":{"fullDocument.a":"$$REMOVE","fullDocument.b":0}}`:                    "{[a] []}",
		`{"$project":{"fullDocument":{"a":1,"b":"$fullDocument.b","c":{"$add":[1]}}}}`: "{[] [[a b]]}",
		`{"$project":{"fullDocument.a":1,"updateDescription.updatedFields.b":1}}`:      "{[] [[a b]]}",
		`{"$project":{"fullDocument":1,"updateDescription.updatedFields.b":1}}`:        "{[] []}",
		`{"$project":{"documentKey":1,"updateDescription":1}}`:                         "{[] []}",
		`[{"$unset":"fullDocument"},{"$match":{"fullDocument.a":0}}]`:                  "{[] []}",
	} {
		if got := fmt.Sprint(pipelineOf(t, text).Projection()); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
