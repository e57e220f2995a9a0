package infer

import (
	"cmp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
	"tailrace/internal/format/wire"
)

// The facts about a write that a row can have. Each one's column has an underscore before it.
const (
	Op       = "op"
	Time     = "time"
	Position = "position"
	Deleted  = "deleted"
)

var metadataLeaves = map[string]leaf{Op: text, Time: date, Position: text, Deleted: boolean}

// Needs is what the settings ask of a Table.
type Needs struct {
	Documents bool     // a record for them
	Metadata  []string // among its columns
	Key       []string // the dotted paths of a typed key
}

// Serves reports whether the Table has the columns that every record needs.
func (t *Table) Serves(needs Needs) bool {
	return (!needs.Documents || len(t.Columns) > 0) &&
		!slices.ContainsFunc(needs.Metadata, func(name string) bool { return find(t.Columns, schema.Metadata, name) == nil }) &&
		!slices.ContainsFunc(needs.Key, func(dotted string) bool { return t.key(dotted) == nil })
}

// Learn returns the next version, which serves some needs and fits some rows, or t if that does.
// The rows may be a sample or one event's. The result depends on nothing else.
func (t *Table) Learn(needs Needs, rows []typed.Row) *Table {
	l := newLearner(t)
	if needs.Documents && len(l.table.Columns) == 0 {
		l.add(l.root(), &column{Name: "_id", Type: l.keyLeaf("_id", rows), Role: schema.Key})
	}
	for _, dotted := range needs.Key {
		if l.table.key(dotted) == nil {
			l.addKey(dotted, rows)
		}
	}
	for needs.Documents && l.addMisfits(rows) {
	}
	for _, name := range needs.Metadata {
		if find(l.table.Columns, schema.Metadata, name) == nil {
			l.add(l.root(), &column{Name: "_" + name, Path: []string{name}, Type: metadataLeaves[name], Role: schema.Metadata})
		}
	}
	return l.finish()
}

// learner builds the version after one.
type learner struct {
	before, table *Table
	usage         *usage
	records       map[string]*[]*column // by full name
	recordNames   schema.Names
	added         int
	walker        typed.Walker
}

func newLearner(before *Table) *learner {
	next := *before
	next.Version++
	l := &learner{before: before, table: &next, records: map[string]*[]*column{}, recordNames: schema.Names{}}
	l.recordNames.Add(keyRecord)
	l.own(valueRecord, &next.Columns)
	next.Keys = slices.Clone(next.Keys)
	l.usage = newUsage(&next)
	return l
}

// own replaces a record's columns by copies, and notes where they are.
func (l *learner) own(record string, columns *[]*column) {
	l.records[l.table.Namespace+"."+record] = columns
	l.recordNames.Add(record)
	*columns = slices.Clone(*columns)
	for i, c := range *columns {
		if c.Type == document {
			copied := *c
			(*columns)[i] = &copied
			l.own(c.Record, &copied.Columns)
		}
	}
}

func (l *learner) root() string { return l.table.Namespace + "." + valueRecord }

func (l *learner) finish() *Table {
	if l.added == 0 {
		return l.before
	}
	for record, columns := range l.records {
		nameColumns(*columns, l.table.Flatten, record == l.root())
	}
	return l.table
}

func (l *learner) add(record string, c *column) {
	c.After = l.before.Version
	if c.Type == document {
		c.Record = nameRecord(c.Path[len(c.Path)-1], l.recordNames)
		l.own(c.Record, &c.Columns)
	}
	*l.records[record] = append(*l.records[record], c)
	l.usage.add(record, c)
	l.added++
}

func (l *learner) addExtra(at typed.Place) {
	if find(*l.records[at.Record], schema.Extra, at.Path...) == nil {
		l.add(at.Record, &column{Path: at.Path, Type: jsonText, Role: schema.Extra})
	}
}

func (l *learner) addKey(dotted string, rows []typed.Row) {
	names := schema.Names{}
	for _, c := range l.table.Keys {
		names.Add(c.Name)
	}
	c := &column{Path: []string{dotted}, Type: l.keyLeaf(dotted, rows), Role: schema.Key, After: l.before.Version}
	c.setName(names.Take(schema.Legal(strings.ReplaceAll(dotted, ".", cmp.Or(l.table.Flatten, "_"))), ""))
	l.table.Keys = append(l.table.Keys, c)
	l.added++
}

// keyLeaf gives _id one type in keys and in values, since a table's primary key is both.
func (l *learner) keyLeaf(dotted string, rows []typed.Row) leaf {
	if other := cmp.Or(find(l.table.Columns, schema.Key, dotted), l.table.key(dotted)); other != nil {
		return other.Type
	}
	var values []bsoncore.Value
	for _, row := range rows {
		if value := row.Document.Lookup(strings.Split(dotted, ".")...); value.Type != 0 {
			values = append(values, value)
		} else if value := row.Key.Lookup(dotted); value.Type != 0 {
			values = append(values, value)
		}
	}
	switch {
	case len(values) > 0:
		return keyLeaf(values)
	case dotted == "_id":
		return objectID
	}
	return text
}

// homeless is the values of one field that no column holds.
type homeless struct {
	at     typed.Place
	name   string
	values []bsoncore.Value
}

// fields groups values by their field, in the order in which those first occur.
type fields struct {
	index map[string]*homeless
	all   []*homeless
}

func (f *fields) add(at typed.Place, name []byte, value bsoncore.Value) {
	key := placeKey(at) + "\x00\x00" + string(name)
	if f.index[key] == nil {
		if f.index == nil {
			f.index = map[string]*homeless{}
		}
		f.index[key] = &homeless{at: at, name: string(name)}
		f.all = append(f.all, f.index[key])
	}
	f.index[key].values = append(f.index[key].values, value)
}

// addMisfits writes the rows as the encoder will, gives each field that then lacks a column one
// more, and reports whether it added any. A new record gets its own columns in the next round.
func (l *learner) addMisfits(rows []typed.Row) bool {
	codec := typed.New(l.table.Value(), wire.Avro, l.usage)
	var wanting fields
	var strays []*typed.Place
	var discarded []byte
	for _, row := range rows {
		discarded, _, _ = l.walker.Append(discarded[:0], codec, row)
		for _, misfit := range l.walker.Misfits() {
			if !misfit.Stray {
				wanting.add(*misfit.At, misfit.Name, misfit.Value)
			} else if !slices.Contains(strays, misfit.At) {
				strays = append(strays, misfit.At)
			}
		}
	}
	before := l.added
	l.addColumns(wanting.all)
	if l.added == before { // extra columns come last, and only for what no new column has taken
		for _, at := range strays {
			l.addExtra(*at)
		}
	}
	return l.added > before
}

func (l *learner) addColumns(all []*homeless) {
	if l.usage.columns+len(all) > MostColumns { // the rarest go without
		slices.SortStableFunc(all, func(a, b *homeless) int { return len(b.values) - len(a.values) })
	}
	for _, field := range all {
		if l.usage.HasRoom(field.at) {
			l.addColumn(field)
		}
	}
}

func (l *learner) addColumn(field *homeless) {
	record, path := field.at.Record, append(slices.Clip(field.at.Path), field.name)
	columns, flat := *l.records[record], l.table.Flatten != ""
	isFirst := find(columns, "", path...) == nil && find(columns, schema.Key, path...) == nil
	s := commonest(field.values, flat)
	if isFirst && s.leaf == document && areMaps(field.values) {
		s = shape{leaf: jsonText}
	}
	switch {
	case s.leaf == document && flat:
		l.flatten(typed.Place{Record: record, Path: path}, field.values)
	case s.leaf == jsonText && (s.odd || !isFirst):
		l.add(record, &column{Path: path, Type: jsonText, Role: schema.Fallback})
	default:
		l.add(record, &column{Path: path, Type: s.leaf, Arrays: s.arrays})
	}
}

// flatten adds the columns of the documents among some values. It adds at least one, by which the schema knows their path.
func (l *learner) flatten(at typed.Place, values []bsoncore.Value) {
	l.usage.place(at, l.before.Version)
	var wanting fields
	for _, value := range values {
		if value.Type != bsoncore.TypeEmbeddedDocument {
			continue
		}
		for name, inner := range rawbson.Fields(value.Data) {
			if l.usage.Wants(name, inner, false) {
				wanting.add(at, name, inner)
			}
		}
	}
	before := l.added
	if l.addColumns(wanting.all); l.added == before {
		l.addExtra(at)
	}
}
