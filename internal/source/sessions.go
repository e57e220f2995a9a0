package source

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// sessionFields say which transaction an event belongs to.
var sessionFields = []string{"lsid", "txnNumber"}

// KeepsSessions reports whether the stages are certain to leave an event's lsid and txnNumber as they are.
func (p Pipeline) KeepsSessions() bool {
	kept := true
	within := func(path string) bool {
		top, _, _ := strings.Cut(path, ".")
		return slices.Contains(sessionFields, top)
	}
	p.each(func(name string, body bson.RawValue) {
		listed := 0
		for path, value := range assignments(name, body) {
			if slices.Contains(sessionFields, path) && keeps(name, path, value) {
				listed++
			} else if within(path) {
				kept = false
			}
		}
		fields, _ := body.DocumentOK()
		leftOut := name == "$project" && Includes(fields) && listed < len(sessionFields)
		if leftOut || name == "$replaceRoot" || name == "$replaceWith" || slices.ContainsFunc(removedPaths(name, body), within) {
			kept = false
		}
	})
	return kept
}

// WithoutFields returns a copy of an event that lacks some fields.
func WithoutFields(event bsoncore.Document, names ...string) bsoncore.Document {
	return bsoncore.BuildDocument(nil, appendFieldsWithout(nil, event, names...))
}
