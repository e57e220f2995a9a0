package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/setting"
)

// passingOn is the operators whose result holds their arguments as they are.
var passingOn = []string{"$mergeObjects", "$ifNull", "$cond", "$switch", "$concat", "$concatArrays", "$arrayElemAt", "$first", "$last", "$toString"}

// CheckCopies refuses stages that copy one of a document's hidden paths to where
// no rule hides it. A value that is computed from one, such as its length, is allowed.
func (p Pipeline) CheckCopies(hidden []string) (err error) {
	var places eventPaths
	for _, path := range hidden {
		places = append(places, "fullDocument."+path, "fullDocumentBeforeChange."+path, "updateDescription.updatedFields."+path)
	}
	p.each(func(name string, body bson.RawValue) {
		for path, expression := range assignments(name, body) {
			err = cmp.Or(err, places.checkCopies(path, expression))
		}
		if name == "$replaceRoot" {
			options, _ := body.DocumentOK()
			body = options.Lookup("newRoot")
		}
		if name == "$replaceRoot" || name == "$replaceWith" {
			err = cmp.Or(err, places.checkCopies("", body))
		}
	})
	return err
}

// eventPaths are the places of hidden fields in an event.
type eventPaths []string

// checkCopies follows an expression whose result goes to a path of the event.
func (hidden eventPaths) checkCopies(to string, expression bson.RawValue) (err error) {
	if text, isText := expression.StringValueOK(); isText {
		if from, isPath := fieldPath(text); isPath {
			return hidden.checkCopy(from, to)
		}
	}
	if expression.Type != bson.TypeArray && expression.Type != bson.TypeEmbeddedDocument {
		return nil
	}
	elements, _ := bson.Raw(expression.Value).Elements()
	for _, element := range elements {
		switch key := element.Key(); {
		case expression.Type == bson.TypeArray:
			err = cmp.Or(err, hidden.checkCopies(to, element.Value()))
		case !strings.HasPrefix(key, "$"):
			err = cmp.Or(err, hidden.checkCopies(joinPath(to, key), element.Value()))
		case slices.Contains(passingOn, key):
			for _, argument := range results(key, element.Value()) {
				err = cmp.Or(err, hidden.checkCopies(to, argument))
			}
		}
	}
	return err
}

// results returns the arguments of an operator, without those that are conditions.
func results(operator string, arguments bson.RawValue) []bson.RawValue {
	named, _ := arguments.DocumentOK()
	list, _ := arguments.ArrayOK()
	listed, _ := list.Values()
	switch {
	case operator == "$cond" && len(listed) > 0:
		return listed[1:]
	case operator == "$cond":
		return []bson.RawValue{named.Lookup("then"), named.Lookup("else")}
	case operator == "$switch":
		list, _ = named.Lookup("branches").ArrayOK()
		listed, _ = list.Values()
		for i, branch := range listed {
			options, _ := branch.DocumentOK()
			listed[i] = options.Lookup("then")
		}
		return append(listed, named.Lookup("default"))
	}
	return []bson.RawValue{arguments}
}

func (hidden eventPaths) checkCopy(from, to string) error {
	for _, path := range hidden {
		rest, holds := cutPath(path, from)
		if _, isInside := cutPath(from, path); !holds && !isInside {
			continue
		}
		copied := joinPath(to, rest)
		if !slices.ContainsFunc(hidden, func(parent string) bool { _, covered := cutPath(copied, parent); return covered }) {
			return setting.Invalid("PIPELINE", fmt.Errorf("it copies the hidden field %s to %s, where it would be published: "+
				"leave that copy out, or put it in fullDocument under a path that is hidden too", path, copied))
		}
	}
	return nil
}

// fieldPath returns the path of the event that an expression names, which is "" for all of it.
func fieldPath(expression string) (string, bool) {
	for _, root := range []string{"$$ROOT", "$$CURRENT"} {
		if path, found := cutPath(expression, root); found {
			return path, true
		}
	}
	return strings.TrimPrefix(expression, "$"), len(expression) > 1 && expression[0] == '$' && expression[1] != '$'
}

// cutPath returns the rest of a path that is at or inside another, and otherwise "".
func cutPath(path, parent string) (rest string, found bool) {
	if parent == "" {
		return path, true
	}
	rest, found = strings.CutPrefix(path+".", parent+".")
	if !found {
		return "", false
	}
	return strings.TrimSuffix(rest, "."), true
}

func joinPath(parent, rest string) string { return strings.Trim(parent+"."+rest, ".") }
