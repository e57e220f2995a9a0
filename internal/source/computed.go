package source

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/format/fields"
)

// Computes reports whether a stage gives a path of fullDocument another value than the
// document's own. The pre-image and the documentKey then do not have that value.
func (p Pipeline) Computes(path string) (computes bool) {
	path = "fullDocument." + path
	p.each(func(name string, body bson.RawValue) {
		computes = computes || name == "$replaceRoot" || name == "$replaceWith"
		for assigned, value := range assignments(name, body) {
			_, isFlag := flag(value)
			overlaps := fields.Covers([]string{assigned}, path) || fields.Covers([]string{path}, assigned)
			computes = computes || overlaps && !keeps(name, assigned, value) && (name != "$project" || !isFlag)
		}
	})
	return computes
}
