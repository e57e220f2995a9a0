package change

import (
	"fmt"
	"regexp"
	"strings"
)

// Namespace names a collection, or a database when Collection is empty.
type Namespace struct{ Database, Collection string }

// OwnDatabase is where Tailrace keeps what it must store in a MongoDB that it
// writes to. It is never watched.
const OwnDatabase = "_tailrace"

// ParseNamespace reads "database.collection". Only a collection's name can
// hold a dot.
func ParseNamespace(text string) (Namespace, error) {
	database, collection, _ := strings.Cut(strings.TrimSpace(text), ".")
	if database == "" || collection == "" {
		return Namespace{}, fmt.Errorf("%q is not database.collection", text)
	}
	return Namespace{database, collection}, nil
}

func (n Namespace) String() string {
	if n.Collection == "" {
		return n.Database
	}
	return n.Database + "." + n.Collection
}

// MarshalText implements encoding.TextMarshaler.
func (n Namespace) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Namespace) UnmarshalText(text []byte) error {
	n.Database, n.Collection, _ = strings.Cut(string(text), ".")
	return nil
}

// Compare orders namespaces by name.
func (n Namespace) Compare(other Namespace) int { return strings.Compare(n.String(), other.String()) }

// The names under which $out, a rename across databases and convertToCapped
// build a collection before they rename it.
var temporary = regexp.MustCompile(`^tmp(\.agg_out\.|\.mr\.|.{5}\.(renameCollection|convertToCapped|rename|create))`)

// Internal reports whether the namespace is the server's, temporary, or ours.
func (n Namespace) Internal() bool {
	switch n.Database {
	case "admin", "local", "config", OwnDatabase:
		return true
	}
	return strings.HasPrefix(n.Collection, "system.") || temporary.MatchString(n.Collection)
}
