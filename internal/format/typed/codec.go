// Package typed writes BSON as records of a schema, with one walk for every
// encoding. A value is written exactly or not at all, and a document that fits
// its schema costs no allocation.
package typed

import (
	"encoding/binary"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/schema"
	"tailrace/internal/format/wire"
)

// Growth decides which fields get new columns, for a schema that can evolve.
type Growth interface {
	// HasRoom reports whether a document may get further columns. It is asked once for each.
	HasRoom(at Place) bool
	// Wants reports whether a field that no column holds would get one, given room.
	Wants(name []byte, value bsoncore.Value, hasFallback bool) bool
}

// Place is a document in a schema: a record's own, or a nested one whose fields are that record's columns.
type Place struct {
	Record string // its full name
	Path   []string
}

// Codec is a schema in the form that a Walker follows. It never changes.
type Codec struct {
	root   *node
	writer wire.Writer
	growth Growth // nil for a schema that stays as it is
}

type node struct {
	*schema.Type
	usual   bsoncore.Type // of the values that it is meant for, or 0
	strict  bool          // it is in a record of schema.Columns
	certain bsoncore.Type // a type all of whose values it holds, or 0

	columns  []column // of a record
	layout   *layout
	metadata *layout // nil without such columns

	items    *node
	frame    wire.Frame // of the items
	branches []*node
	prefixes [][]byte // of the branches
}

type column struct {
	*schema.Field
	node           *node
	present        []byte // before a value
	null           []byte
	absent         []byte // stands for a missing value
	required       bool   // nothing does
	isKey          bool
	startsMetadata bool
	keyPrefix      string // of the text that stands for another value
}

// layout says in which columns of a record the fields of a document go.
type layout struct {
	Place
	sources []source
	index   map[string]int // of sources
	extra   int            // a column, or none
	hasRoom bool
	open    bool // it ignores fields that it lacks
}

const none = -1

// source is a field of a document.
type source struct {
	terminated string // its name, with the zero byte after it
	word, mask uint64 // of that, if it has no more than eight bytes

	first       *node // of the first of its columns, if nothing comes before those
	firstColumn int

	columns  []int
	key      int
	fallback int
	inner    *layout // where a document's fields are columns of the same record
}

// New returns the Codec for a record that encoding.Adapt has returned. Growth may be nil.
func New(record *schema.Type, encoding *wire.Encoding, growth Growth) *Codec {
	c := compiler{encoding: encoding, growth: growth, records: map[*schema.Type]*node{}}
	return &Codec{root: c.node(record, nil, false), writer: encoding.Writer, growth: growth}
}

type compiler struct {
	encoding *wire.Encoding
	growth   Growth
	records  map[*schema.Type]*node // which may be inside themselves
}

func (c compiler) node(t *schema.Type, in *schema.Field, strict bool) *node {
	if compiled := c.records[t]; compiled != nil {
		return compiled
	}
	if t.Kind == schema.Record && t.Mode != schema.Whole {
		strict = t.Mode == schema.Columns
	}
	n := &node{Type: t, strict: strict, usual: usualType(t), certain: certainType(t)}
	switch t.Kind {
	case schema.Record:
		c.records[t] = n
		c.addColumns(n)
	case schema.Array, schema.Map:
		n.items = c.node(t.Items, in, strict)
		n.frame = c.encoding.Writer.Items(in, t)
	case schema.Union:
		for i, branch := range t.Branches {
			n.branches = append(n.branches, c.node(branch, in, strict))
			n.prefixes = append(n.prefixes, wire.AvroBranch(i))
		}
	default:
	}
	return n
}

func (c compiler) addColumns(n *node) {
	n.layout = c.newLayout(Place{Record: n.Name})
	n.layout.open = n.Mode == schema.Open
	for i := range n.Fields {
		f := &n.Fields[i]
		n.columns = append(n.columns, c.column(f, n.strict))
		switch {
		case n.Mode == schema.Whole:
		case f.Role == schema.Extra:
			c.layoutAt(n.layout, f.Path).extra = i
		case f.Role == schema.Metadata:
			if n.metadata == nil {
				n.columns[i].startsMetadata = true
				n.metadata = c.newLayout(n.layout.Place)
				n.metadata.open = true
			}
			n.metadata.source(f.Path[0]).add(f.Role, i)
		default:
			last := len(f.Path) - 1
			c.layoutAt(n.layout, f.Path[:last]).source(f.Path[last]).add(f.Role, i)
		}
	}
	n.layout.findFirst(n)
	if n.metadata != nil {
		n.metadata.findFirst(n)
	}
}

func (l *layout) findFirst(record *node) {
	for i := range l.sources {
		switch s := &l.sources[i]; {
		case s.inner != nil:
			s.inner.findFirst(record)
		case s.key == none && len(s.columns) > 0:
			s.firstColumn = s.columns[0]
			s.first = record.columns[s.firstColumn].node
		}
	}
}

func (c compiler) column(f *schema.Field, strict bool) column {
	frame := c.encoding.Writer.Field(f)
	col := column{Field: f, present: frame.Present, null: frame.Null, absent: frame.Null, isKey: f.Role == schema.Key}
	col.node = c.node(f.Type, f, strict || col.isKey)
	switch {
	case col.isKey:
		col.keyPrefix = KeyPrefix(f.Name)
	case f.AvroDefault != nil && c.encoding == wire.Avro:
		col.absent = f.AvroDefault
	case f.Default.Type != 0:
		var ok bool
		w := Walker{writer: c.encoding.Writer}
		col.absent, ok = w.value(slices.Clone(frame.Present), col.node, f.Default)
		col.required = !ok
	default:
		col.required = !f.Optional
	}
	return col
}

func (c compiler) newLayout(at Place) *layout {
	return &layout{Place: at, index: map[string]int{}, extra: none, hasRoom: c.growth != nil && c.growth.HasRoom(at)}
}

func (c compiler) layoutAt(l *layout, path []string) *layout {
	for i, name := range path {
		s := l.source(name)
		if s.inner == nil {
			s.inner = c.newLayout(Place{l.Record, path[: i+1 : i+1]})
		}
		l = s.inner
	}
	return l
}

func (l *layout) source(name string) *source {
	if _, known := l.index[name]; !known {
		l.index[name] = len(l.sources)
		s := source{terminated: name + "\x00", key: none, fallback: none}
		var word [8]byte
		s.mask = 1<<(8*copy(word[:], s.terminated)) - 1
		s.word = binary.LittleEndian.Uint64(word[:])
		l.sources = append(l.sources, s)
	}
	return &l.sources[l.index[name]]
}

func (s *source) add(role schema.Role, column int) {
	switch role {
	case schema.Key:
		s.key = column
	case schema.Fallback:
		s.fallback = column
	default:
		s.columns = append(s.columns, column)
	}
}
