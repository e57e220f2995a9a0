package delta

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// A step is one entry of a delta.
type step struct {
	list string
	edit
}

func steps(delta bsoncore.Document) (all []step, err error) {
	for _, item := range rawbson.Fields(rawbson.Contents(delta.Lookup("truncatedArrays"))) {
		entry, _ := item.DocumentOK()
		path, named := entry.Lookup("field").StringValueOK()
		size, sized := entry.Lookup("newSize").AsInt64OK()
		if !named || !sized || size < 0 {
			return nil, errMalformed
		}
		all = append(all, step{"truncatedArrays", edit{path: path, cut: true, size: int(size)}})
	}
	for _, item := range rawbson.Fields(rawbson.Contents(delta.Lookup("removedFields"))) {
		path, named := item.StringValueOK()
		if !named {
			return nil, errMalformed
		}
		all = append(all, step{"removedFields", edit{path: path, removed: true}})
	}
	updated, present := delta.Lookup("updatedFields").DocumentOK()
	if !present {
		return nil, errMalformed
	}
	for path, value := range rawbson.Fields(updated) {
		all = append(all, step{"updatedFields", edit{path: string(path), value: value}})
	}
	return all, nil
}

var errMalformed = errors.New("it is not a whole updateDescription")

func parse(delta bsoncore.Document) (*edit, error) {
	all, err := steps(delta)
	if err != nil {
		return nil, err
	}
	hints, root := readHints(delta), &edit{}
	for _, s := range all {
		names, err := hints.resolve(s)
		if err != nil {
			return nil, err
		}
		at := root
		for _, name := range names {
			at = at.part(name, s.path)
		}
		at.value = s.value
		at.removed = s.removed
		at.cut = s.cut
		at.size = s.size
	}
	return root, nil
}

// A hint is an entry of disambiguatedPaths.
type hint struct {
	names    []string
	usedIn   string // the list of the step that took it
	repeated bool
}

type hints map[string]*hint

func readHints(delta bsoncore.Document) hints {
	all := hints{}
	for path, list := range rawbson.Fields(rawbson.Contents(delta.Lookup("disambiguatedPaths"))) {
		h := &hint{repeated: all[string(path)] != nil}
		for _, item := range rawbson.Fields(rawbson.Contents(list)) {
			name, isName := item.StringValueOK()
			if index, _ := item.AsInt64OK(); !isName {
				name = strconv.FormatInt(index, 10)
			}
			h.names = append(h.names, name)
		}
		all[string(path)] = h
	}
	return all
}

// resolve splits a path. One text can stand for two fields, a literal "a.b" and
// the b of a, under one hint. The server lists a document's own fields before
// those of its parts, so within one list the literal name is the first.
func (all hints) resolve(s step) ([]string, error) {
	h := all[s.path]
	if h == nil || len(h.names) == 0 {
		return strings.Split(s.path, "."), nil
	}
	if h.usedIn == "" && !h.repeated {
		h.usedIn = s.list
		return h.names, nil
	}
	dotted := slices.IndexFunc(h.names, func(name string) bool { return strings.Contains(name, ".") })
	if h.repeated || h.usedIn != s.list || s.cut || dotted != len(h.names)-1 || strings.Count(h.names[dotted], ".") > 1 {
		return nil, ambiguous(s.path)
	}
	h.repeated = true
	return strings.Split(s.path, "."), nil
}
