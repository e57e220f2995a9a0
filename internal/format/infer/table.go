// Package infer learns a collection's schema from its documents. Every document
// fits some version, columns are only ever added, a column never changes its
// type, name or number, and all but _id are nullable. So each version can read
// the records of every other.
package infer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tailrace/internal/change"
	"tailrace/internal/format/schema"
)

// storedFormat numbers the JSON of a Table. Checkpoints hold it, so every format opens for ever.
const storedFormat = 1

// Table is a schema with all its earlier versions. It never changes: Learn returns another.
type Table struct {
	Format    int       `json:"format"`
	Version   int       `json:"version"`   // 0 until it has a column
	Namespace string    `json:"namespace"` // of its records' names
	Flatten   string    `json:"flatten,omitempty"`
	Columns   []*column `json:"columns,omitempty"`
	Keys      []*column `json:"keys,omitempty"` // one for each dotted path that has been in a typed key
}

// column is a field of a record. Its place in the list gives its Protobuf number.
type column struct {
	Name    string      `json:"name"`
	Path    []string    `json:"path,omitempty"` // unless that is the name; see path
	Type    leaf        `json:"type"`
	Arrays  int         `json:"arrays,omitempty"` // around that type
	Role    schema.Role `json:"role,omitempty"`
	After   int         `json:"after,omitempty"`  // the last version without it
	Record  string      `json:"record,omitempty"` // the short name of a document's record
	Columns []*column   `json:"columns,omitempty"`
}

func (c *column) path() []string {
	if c.Path == nil && c.Role != schema.Extra {
		return []string{c.Name}
	}
	return c.Path
}

// The short names of the two outermost records.
const (
	valueRecord = "Value"
	keyRecord   = "Key"
)

// New returns a Table without columns. With a separator, nested fields will be columns of the outermost record.
func New(namespace change.Namespace, separator string) *Table {
	return &Table{Format: storedFormat, Namespace: schema.Legal(namespace.Database) + "." + schema.Legal(namespace.Collection), Flatten: separator}
}

// Marshal returns the stored form.
func (t *Table) Marshal() json.RawMessage {
	stored, _ := json.Marshal(t) // it has only valid text and integers
	return stored
}

// Unmarshal reads the stored form.
func Unmarshal(stored []byte) (*Table, error) {
	var t Table
	if err := json.Unmarshal(stored, &t); err != nil {
		return nil, fmt.Errorf("read the stored schema: %w", err)
	}
	if t.Format != storedFormat {
		return nil, fmt.Errorf("the stored schema has format %d, and this release reads format %d: upgrade Tailrace", t.Format, storedFormat)
	}
	records := schema.Names{}
	records.Add(valueRecord)
	isNoKey := func(c *column) bool { return c.Role != schema.Key || len(c.path()) != 1 }
	if !t.wellFormed(t.Columns, records) || !t.wellFormed(t.Keys, records) || slices.ContainsFunc(t.Keys, isNoKey) {
		return nil, errors.New("the stored schema is damaged: import an intact export of the checkpoints")
	}
	return &t, nil
}

func (t *Table) wellFormed(columns []*column, records schema.Names) bool {
	return !slices.ContainsFunc(columns, func(c *column) bool {
		if c == nil || c.Name != schema.Legal(c.Name) || leaves[c.Type] == nil || c.Arrays < 0 || c.Arrays > deepestArray ||
			(c.Type == document) != (c.Record != "") || records.Has(c.Record) {
			return true
		}
		if c.Record != "" {
			records.Add(c.Record)
		}
		return t.field(c, 0).Check() != nil || !t.wellFormed(c.Columns, records)
	})
}

// At returns an earlier version. It has all the keys, since those are the same in every version.
func (t *Table) At(version int) *Table {
	earlier := *t
	earlier.Version = version
	earlier.Columns = columnsAt(t.Columns, version)
	return &earlier
}

func columnsAt(columns []*column, version int) (earlier []*column) {
	for _, c := range columns {
		if c.After < version {
			copied := *c
			copied.Columns = columnsAt(c.Columns, version)
			earlier = append(earlier, &copied)
		}
	}
	return earlier
}

// Value returns the record of a document.
func (t *Table) Value() *schema.Type { return t.record(valueRecord, t.Columns) }

// Key returns the record of a key with some dotted paths, which the Table must serve.
func (t *Table) Key(paths []string) *schema.Type {
	key := &schema.Type{Kind: schema.Record, Mode: schema.Open, Name: t.Namespace + "." + keyRecord}
	for i, path := range paths {
		key.Fields = append(key.Fields, t.field(t.key(path), i+1))
	}
	return key
}

func (t *Table) key(dotted string) *column { return find(t.Keys, schema.Key, dotted) }

func find(columns []*column, role schema.Role, path ...string) *column {
	for _, c := range columns {
		if c.Role == role && slices.Equal(c.path(), path) {
			return c
		}
	}
	return nil
}

// record puts metadata last, so that the rest of a record depends on its document alone.
func (t *Table) record(name string, columns []*column) *schema.Type {
	var fields, metadata []schema.Field
	for i, c := range columns {
		if c.Role == schema.Metadata {
			metadata = append(metadata, t.field(c, i+1))
		} else {
			fields = append(fields, t.field(c, i+1))
		}
	}
	return &schema.Type{Kind: schema.Record, Mode: schema.Columns, Name: t.Namespace + "." + name, Fields: append(fields, metadata...)}
}

func (t *Table) field(c *column, number int) schema.Field {
	held := leaves[c.Type][0]
	if c.Type == document {
		held = t.record(c.Record, c.Columns)
	}
	for range c.Arrays {
		held = &schema.Type{Kind: schema.Array, Items: held}
	}
	return schema.Field{Name: c.Name, Number: number, Path: c.path(), Role: c.Role, Type: held, Optional: c.Role != schema.Key}
}

// Added describes the columns that an earlier version lacks, as "address.zip string".
func (t *Table) Added(earlier int) (added []string) {
	var visit func(prefix string, columns []*column)
	visit = func(prefix string, columns []*column) {
		for _, c := range columns {
			if c.After >= earlier {
				added = append(added, prefix+c.Name+" "+t.field(c, 0).Type.String())
			}
			visit(prefix+c.Name+".", c.Columns)
		}
	}
	visit("", t.Columns)
	if earlier < t.Version {
		visit("key ", t.Keys)
	}
	return added
}

// WithExtras returns a Table in which every document has its extra column, so that any other fits it.
func (t *Table) WithExtras() *Table {
	l := newLearner(t)
	for _, at := range l.usage.order {
		l.addExtra(at.Place)
	}
	return l.finish()
}
