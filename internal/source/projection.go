package source

import (
	"iter"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/format/fields"
)

// Projection returns the paths that the stages take out of fullDocument. Stages
// that take out all of it ask for the deltas alone, and hide nothing.
func (p Pipeline) Projection() (projection fields.Projection) {
	p.each(func(name string, body bson.RawValue) {
		if listed, _ := body.DocumentOK(); name == "$project" && Includes(listed) {
			if kept, partial := keptPaths(body); partial {
				projection.Kept = append(projection.Kept, kept)
			}
			return
		}
		for _, path := range removedPaths(name, body) {
			if path, inDocument := strings.CutPrefix(path, "fullDocument."); inDocument {
				projection.Removed = append(projection.Removed, path)
			}
		}
	})
	return projection
}

// removedPaths returns the paths of an event that a stage removes by name, in any event.
func removedPaths(stage string, body bson.RawValue) (paths []string) {
	if path, isText := body.StringValueOK(); isText && stage == "$unset" {
		return []string{path}
	}
	if list, isList := body.ArrayOK(); isList && stage == "$unset" {
		items, _ := list.Values()
		for _, item := range items {
			paths = append(paths, removedPaths(stage, item)...)
		}
	}
	for path, value := range assignments(stage, body) {
		text, _ := value.StringValueOK()
		if keep, isFlag := flag(value); text == "$$REMOVE" || stage == "$project" && isFlag && !keep {
			paths = append(paths, path)
		}
	}
	return paths
}

// keptPaths returns the document's paths that an inclusion names, in either
// image or in the delta, and whether it keeps just a part of fullDocument.
func keptPaths(inclusion bson.RawValue) (kept []string, partial bool) {
	for path, value := range assignments("$project", inclusion) {
		partial = partial || strings.HasPrefix(path, "fullDocument.")
		for _, prefix := range []string{"fullDocument.", "fullDocumentBeforeChange.", "updateDescription.updatedFields."} {
			if inside, found := strings.CutPrefix(path, prefix); found && keeps("$project", path, value) {
				kept = append(kept, inside)
			}
		}
	}
	return kept, partial
}

// keeps reports whether a stage's value for a path leaves that field as it is.
func keeps(stage, path string, value bson.RawValue) bool {
	text, _ := value.StringValueOK()
	keep, _ := flag(value)
	return text == "$"+path || text == "$$ROOT."+path || stage == "$project" && keep
}

// flag reads a value with which a projection includes or excludes a field.
func flag(value bson.RawValue) (keep, isFlag bool) {
	if number, isNumber := value.AsFloat64OK(); isNumber {
		return number != 0, true
	}
	return value.BooleanOK()
}

// assignments yields each dotted path that a $project, $set or $addFields names,
// with its flag or expression.
func assignments(stage string, body bson.RawValue) iter.Seq2[string, bson.RawValue] {
	return func(yield func(string, bson.RawValue) bool) {
		if stage == "$project" || stage == "$set" || stage == "$addFields" {
			yieldPaths("", body, yield)
		}
	}
}

func yieldPaths(path string, value bson.RawValue, yield func(string, bson.RawValue) bool) bool {
	nested, _ := value.DocumentOK()
	elements, _ := nested.Elements()
	if len(elements) == 0 || strings.HasPrefix(elements[0].Key(), "$") {
		return yield(strings.TrimPrefix(path, "."), value)
	}
	for _, element := range elements {
		if !yieldPaths(path+"."+element.Key(), element.Value(), yield) {
			return false
		}
	}
	return true
}
