package infer

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
)

// Past any of these limits, a document's further fields go into its extra column.
const (
	// MostColumns counts those of nested records too. It is below InnoDB's 1,017, the least among SQL engines.
	MostColumns = 1000
	// MostNestedColumns is for one nested document.
	MostNestedColumns = 200
	// MostNestedVersions is how many versions may add to one nested document. One that keeps growing is a map.
	MostNestedVersions = 32
	// DeepestDocument is how many documents may be around a column.
	DeepestDocument = 10
)

// usage is how much of the limits a Table has used. It implements typed.Growth.
type usage struct {
	table   *Table
	columns int // with one set aside for each extra column and for each kind of metadata
	places  map[string]*place
	order   []*place
}

// place is the part of the limits that one document has used.
type place struct {
	typed.Place
	depth    int // 0 for the outermost
	columns  int
	versions map[int]bool // that added one
}

// Growth returns what tells a document that fits the Table from one that needs the next version.
func (t *Table) Growth() typed.Growth { return newUsage(t) }

func newUsage(t *Table) *usage {
	u := &usage{table: t, columns: len(metadataLeaves), places: map[string]*place{}}
	u.addRecord(valueRecord, t.Columns, 0)
	return u
}

func placeKey(at typed.Place) string {
	return strings.Join(append([]string{at.Record}, at.Path...), "\x00")
}

func (u *usage) newPlace(at typed.Place, depth int) *place {
	p := &place{Place: at, depth: depth, versions: map[int]bool{}}
	u.places[placeKey(at)] = p
	u.order = append(u.order, p)
	u.columns++
	return p
}

func (u *usage) addRecord(name string, columns []*column, depth int) {
	record := u.newPlace(typed.Place{Record: u.table.Namespace + "." + name}, depth).Record
	for _, c := range columns {
		u.add(record, c)
	}
}

func (u *usage) add(record string, c *column) {
	switch path := c.path(); c.Role {
	case schema.Metadata:
	case schema.Extra:
		u.place(typed.Place{Record: record, Path: path}, c.After)
	default:
		p := u.place(typed.Place{Record: record, Path: path[:len(path)-1]}, c.After)
		p.grow(c.After)
		u.columns++
		if c.Type == document {
			u.addRecord(c.Record, c.Columns, p.depth+1)
		}
	}
}

// place returns a document's place, which is new if the document was flattened after a version.
func (u *usage) place(at typed.Place, after int) *place {
	if p := u.places[placeKey(at)]; p != nil {
		return p
	}
	outer := u.place(typed.Place{Record: at.Record, Path: at.Path[:len(at.Path)-1]}, after)
	outer.grow(after)
	return u.newPlace(at, outer.depth+1)
}

func (p *place) grow(after int) {
	p.columns++
	p.versions[after] = true
}

// HasRoom implements typed.Growth. There must be room for a document's column and for its extra one.
func (u *usage) HasRoom(at typed.Place) bool {
	p := u.places[placeKey(at)]
	return p != nil && u.columns+2 <= MostColumns &&
		(p.depth == 0 || p.depth < DeepestDocument && p.columns < MostNestedColumns && len(p.versions) < MostNestedVersions)
}

// Wants implements typed.Growth.
func (u *usage) Wants(name []byte, value bsoncore.Value, hasFallback bool) bool {
	if isMapKey(name) {
		return false
	}
	s := shapeOf(value, u.table.Flatten != "")
	return s.leaf != "" && (s.leaf != jsonText || !hasFallback)
}
