package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

// eventFields are those of the events that a pipeline sees. A field that lists
// its own has no others.
var eventFields = map[string][]string{
	"_id": nil, "operationType": nil, "clusterTime": nil, "wallTime": nil, "commitTimestamp": nil,
	"collectionUUID": nil, "documentKey": nil, "fullDocument": nil, "fullDocumentBeforeChange": nil,
	"lsid": nil, "txnNumber": nil, "operationDescription": nil,
	"ns":                {"db", "coll"},
	"to":                {"db", "coll"},
	"updateDescription": {"updatedFields", "removedFields", "truncatedArrays", "disambiguatedPaths"},
}

func isEventField(path string) bool {
	parts := strings.Split(path, ".")
	inner, known := eventFields[parts[0]]
	return known && (inner == nil || len(parts) == 1 || slices.Contains(inner, parts[1]))
}

// checkPipelines looks for the fields that each $match tests, since one that is mistyped can hide every event.
func (e *checker) checkPipelines(ctx context.Context, s inventory) (all findings) {
	var unknown, withoutImages []string
	anyPipeline := false
	for _, profile := range e.settings.Profiles {
		anyPipeline = anyPipeline || profile.Pipeline != ""
		for _, path := range matchedPaths(profile.Pipeline) {
			if !isEventField(path) {
				unknown = append(unknown, path)
			} else if strings.HasPrefix(path, "fullDocumentBeforeChange") && profile.Before == plan.BeforeOff {
				withoutImages = append(withoutImages, path)
			}
		}
	}
	if !anyPipeline {
		return nil
	}
	all.about(distinct(unknown), Warning, "a $match tests %s, which no change event has", func(first string) string {
		return "paths in TAILRACE_PIPELINE start at the event; a document's field is fullDocument." + first
	})
	all.about(distinct(withoutImages), Warning, "a $match tests %s, which no change event has without pre-images",
		always("set TAILRACE_BEFORE to when-available or required"))
	absent, err := e.absentFields(ctx, s, documentPaths)
	if err != nil {
		return append(all, unchecked(err)...)
	}
	all.about(absent, Warning, fmt.Sprintf("a $match tests the document's %%s, which no collection has in its first %d documents", sampled),
		always("check the spelling and the letter case in TAILRACE_PIPELINE"))
	return all.or("each field that they test is in some event")
}

func distinct(paths []string) []string { return slices.Compact(slices.Sorted(slices.Values(paths))) }

// documentPaths returns the fields of a document that a profile's pipeline tests.
func documentPaths(profile *plan.Profile) (paths []string) {
	for _, path := range matchedPaths(profile.Pipeline) {
		if top, inner, _ := strings.Cut(path, "."); inner != "" && (top == "fullDocument" || top == "fullDocumentBeforeChange") {
			paths = append(paths, inner)
		}
	}
	return paths
}

// matchedPaths returns the paths that $match stages test and that no earlier stage writes.
func matchedPaths(pipeline source.Pipeline) (paths []string) {
	var written []string
	isWritten := func(path string) bool {
		return slices.ContainsFunc(written, func(other string) bool {
			return strings.HasPrefix(path+".", other+".") || strings.HasPrefix(other, path+".")
		})
	}
	stages, _ := bson.RawArray(pipeline).Values()
	for _, stage := range stages {
		only := stage.Document().Index(0)
		body, _ := only.Value().DocumentOK()
		switch only.Key() {
		case "$match":
			paths = append(paths, slices.DeleteFunc(source.Query(body).Paths(), isWritten)...)
		case "$set", "$addFields", "$project":
			written = append(written, change.FieldNames(bsoncore.Document(body))...)
		case "$replaceRoot", "$replaceWith":
			return paths
		}
	}
	return paths
}
