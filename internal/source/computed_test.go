package source

import "testing"

func TestPipelineThatComputesAFieldIsTold(t *testing.T) {
	for text, want := range map[string]bool{
		`[{"$match":{"fullDocument.org.name":"a"}}]`:                          false,
		`[{"$project":{"fullDocument.org":1}}]`:                               false,
		`[{"$set":{"fullDocument.organ":1}}]`:                                 false,
		`[{"$set":{"fullDocument.org.name":{"$toLower":"$fullDocument.x"}}}]`: true,
		`[{"$addFields":{"fullDocument":{"org":1}}}]`:                         true,
	} {
		var pipeline Pipeline
		if err := pipeline.UnmarshalText([]byte(text)); err != nil || pipeline.Computes("org.name") != want {
			t.Errorf("%s: want %t (%v)", text, want, err)
		}
	}
}
