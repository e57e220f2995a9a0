package schema

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// LongestName is PostgreSQL's limit, which is the least among SQL engines. It cuts longer names silently.
const LongestName = 63

// Legal returns a name that Avro, Protobuf and SQL all allow. A letter outside
// ASCII becomes its code, so that names in other scripts stay apart.
func Legal(name string) string {
	var legal strings.Builder
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		legal.WriteByte('_')
	}
	for _, r := range name {
		switch {
		case !unicode.IsLetter(r) && !unicode.IsDigit(r):
			legal.WriteByte('_')
		case r <= unicode.MaxASCII:
			legal.WriteRune(r)
		default:
			fmt.Fprintf(&legal, "_u%04x", r)
		}
	}
	return legal.String()
}

// Names is the names in use in one scope. Letter case does not tell them apart, as in most SQL engines.
type Names map[string]bool

// Has reports whether a name is in use.
func (n Names) Has(name string) bool { return n[strings.ToLower(name)] }

// Add puts a name in use.
func (n Names) Add(name string) { n[strings.ToLower(name)] = true }

// Take puts a legal name with a suffix in use, and returns it. It shortens the name, and adds a number, if need be.
func (n Names) Take(name, suffix string) string {
	for number, end := 2, suffix; ; number++ {
		if taken := name[:min(len(name), LongestName-len(end))] + end; !n.Has(taken) {
			n.Add(taken)
			return taken
		}
		end = suffix + "_" + strconv.Itoa(number)
	}
}

// NamesOf returns the names of some fields.
func NamesOf(fields []Field) Names {
	names := Names{}
	for _, f := range fields {
		names.Add(f.Name)
	}
	return names
}

// NumberFor returns a Protobuf number for a field of a schema that gives none. It
// comes from the name, because a position would change when a field is added or hidden.
func NumberFor(name string, others []Field) int {
	const first, count = 20000, 1<<18 - 20000 // above the range that Protobuf reserves, in a tag of three bytes
	for n := int(crc32.ChecksumIEEE([]byte(name)) % count); ; n = (n + 1) % count {
		if !slices.ContainsFunc(others, func(f Field) bool { return f.Number == first+n }) {
			return first + n
		}
	}
}
