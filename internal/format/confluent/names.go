package confluent

import (
	"bytes"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/registry"
)

// scrub is scrub.invalid.names: URL encoding, with _ for all that is then no letter and no digit.
func (m Mapping) scrub(name string) string {
	if !m.ScrubNames || name == "" {
		return name
	}
	name = strings.NewReplacer("%2A", "*", "~", "%7E").Replace(url.QueryEscape(name)) // where Java's encoder differs
	if unicode.IsDigit(rune(name[0])) || name[0] == '_' && m.Type == registry.Protobuf {
		name = "x" + name
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, name)
}

// split returns the namespace and the last part of a schema's name.
func (m Mapping) split(full string) (namespace, name string) {
	parts := strings.Split(strings.TrimRight(full, "."), ".")
	for i, part := range parts {
		parts[i] = m.scrub(part)
	}
	return strings.Join(parts[:len(parts)-1], "."), parts[len(parts)-1]
}

func qualified(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "." + name
}

// checkName refuses a name of a field or a type. Java's Avro takes the letters of any alphabet, and Protobuf only ASCII.
func (m Mapping) checkName(name string) error {
	legal := name != ""
	for i, r := range name {
		legal = legal && (r == '_' || unicode.IsLetter(r) || i > 0 && unicode.IsDigit(r)) &&
			(r <= unicode.MaxASCII || m.Type == registry.Avro && r <= 0xffff)
	}
	if !legal {
		return fmt.Errorf("%.200q is not a legal name in its converter's schema: give the converter the option scrub.invalid.names=true, or rename or exclude the field", name)
	}
	return nil
}

func nameTaken(name string) error {
	return fmt.Errorf("two different parts of it would have the name %.200q in its converter's schema: rename or exclude one of the fields", name)
}

// sameType reports whether two schemas differ at most in being optional.
func sameType(a, b *connectdata.Schema) bool {
	same := func(a, b *connectdata.Schema) bool { return a == b || a.Optional == b.Optional && sameType(a, b) }
	return a.Type == b.Type && a.Name == b.Name && a.Version == b.Version && slices.Equal(a.Parameters, b.Parameters) &&
		bytes.Equal(a.Default.Data, b.Default.Data) && same(a.Items, b.Items) &&
		slices.EqualFunc(a.Fields, b.Fields, func(a, b connectdata.Field) bool { return a.Name == b.Name && same(a.Schema, b.Schema) })
}
