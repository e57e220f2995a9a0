package delta

import (
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// ErrAmbiguous is in the error for a path that stands for several fields.
var ErrAmbiguous = errors.New("stands for several fields, which the delta does not tell apart")

func ambiguous(path string) error { return fmt.Errorf("the path %.200q %w", path, ErrAmbiguous) }

// CheckPaths is for a delta of a server before 6.1, which writes a name with a dot
// just as it writes a path. It fails if a path could lead through such a name of the document.
func CheckPaths(document, delta bsoncore.Document) error {
	all, err := steps(delta)
	if err != nil {
		return err
	}
	for _, s := range all {
		if passesDottedName(document, s.path) {
			return ambiguous(s.path)
		}
	}
	return nil
}

func passesDottedName(container []byte, path string) bool {
	for name, value := range rawbson.Fields(container) {
		if len(path) < len(name) || path[:len(name)] != string(name) {
			continue
		}
		rest, goesOn := strings.CutPrefix(path[len(name):], ".")
		switch {
		case !goesOn && rest != "":
		case strings.Contains(path[:len(name)], "."):
			return true
		case goesOn && passesDottedName(rawbson.Contents(value), rest):
			return true
		}
	}
	return false
}
