//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/e2e/harness"
	"tailrace/internal/extjson/bsontest"
)

// shaper makes documents with awkward names, and updates that fit them.
type shaper struct{ *rand.Rand }

var awkwardNames = []string{"a", "b", "m", "z", "B", "é", "0", "1", "10", "9", "x.y", "x.0", "$p", "$date", "$ref"}

func (s shaper) name() string { return awkwardNames[s.IntN(len(awkwardNames))] }

func (s shaper) scalar() bson.RawValue {
	value := bsontest.Values(0).Example(s.Int())
	return bson.RawValue{Type: bson.Type(value.Type), Value: value.Data}
}

func (s shaper) value(depth int) any {
	switch dice := s.IntN(5); {
	case depth > 0 && dice == 0:
		return s.fields(depth - 1)
	case depth > 0 && dice == 1:
		items := make(bson.A, s.IntN(6))
		for i := range items {
			items[i] = s.value(depth - 1)
		}
		return items
	}
	return s.scalar()
}

func (s shaper) fields(depth int) (fields bson.D) {
	for _, i := range s.Perm(len(awkwardNames))[:s.IntN(7)] {
		fields = append(fields, bson.E{Key: awkwardNames[i], Value: s.value(depth)})
	}
	// Without it the server finds a replacement shorter than most deltas.
	return append(fields, bson.E{Key: "pad", Value: strings.Repeat("-", 150)})
}

// path walks into a value, and may end one step past what exists.
func (s shaper) path(at bson.RawValue) (names []string) {
	for (at.Type == bson.TypeEmbeddedDocument || at.Type == bson.TypeArray) && (names == nil || s.IntN(3) > 0) {
		name := s.name()
		if fields, _ := bson.Raw(at.Value).Elements(); at.Type == bson.TypeArray {
			name = strconv.Itoa(s.IntN(len(fields) + 3))
		} else if len(fields) > 0 && s.IntN(3) > 0 {
			name = fields[s.IntN(len(fields))].Key()
		}
		names, at = append(names, name), bson.Raw(at.Value).Lookup(name)
	}
	return names
}

func (s shaper) operators(document bson.RawValue) bson.M {
	update := bson.M{}
	for range 1 + s.IntN(3) {
		path := strings.Join(s.path(document), ".")
		choices := []bson.E{{Key: "$set", Value: s.value(2)}, {Key: "$set", Value: s.scalar()}, {Key: "$unset", Value: 1}, {Key: "$inc", Value: 1},
			{Key: "$push", Value: s.value(1)}, {Key: "$pop", Value: 1}, {Key: "$rename", Value: strings.Join(s.path(document), ".")}}
		choice := choices[s.IntN(len(choices))]
		fields, _ := update[choice.Key].(bson.D)
		update[choice.Key] = append(fields, bson.E{Key: path, Value: choice.Value})
	}
	return update
}

// edited returns an expression that changes something inside a value. It moves no existing field.
func (s shaper) edited(expression any, at bson.RawValue) any {
	switch fields, _ := bson.Raw(at.Value).Elements(); {
	case at.Type == bson.TypeArray && len(fields) > 0 && s.IntN(2) == 0:
		head := s.edited(bson.M{"$first": expression}, fields[0].Value())
		return bson.M{"$concatArrays": bson.A{bson.A{head}, bson.M{"$slice": bson.A{expression, 1, 1 + s.IntN(5)}}}}
	case at.Type == bson.TypeArray:
		return bson.M{"$slice": bson.A{expression, s.IntN(len(fields) + 1)}}
	case at.Type != bson.TypeEmbeddedDocument:
		return bson.M{"$literal": s.scalar()}
	}
	changed := expression
	for _, i := range s.Perm(len(awkwardNames))[:4] {
		name := bson.M{"$literal": awkwardNames[i]}
		value := s.edited(bson.M{"$getField": bson.M{"field": name, "input": expression}}, bson.Raw(at.Value).Lookup(awkwardNames[i]))
		if s.IntN(4) == 0 {
			value = "$$REMOVE"
		}
		changed = bson.M{"$setField": bson.M{"field": name, "input": changed, "value": value}}
	}
	return changed
}

// The server makes the deltas, and its own documents are the expected result.
func TestDeltasEndInTheSameBytesAsOnTheServer(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.needs(7, "disambiguatedPaths")
	seed := rand.Uint64()
	t.Log("seed", seed)
	s, source := shaper{rand.New(rand.NewPCG(seed, 0))}, m.DB.Collection("shapes")
	m.Set("ENCODING=canonical")
	m.Run()
	applier := m.apply()
	var documents []bson.D
	for id := range 300 {
		documents = append(documents, append(bson.D{{Key: "_id", Value: id}}, s.fields(3)...))
	}
	_, err := source.InsertMany(t.Context(), documents)
	harness.Must(t, err)

	var modified int64
	for range 8 {
		m.equal(applier, "shapes")
		var updates []mongo.WriteModel
		for _, document := range m.contents(source) {
			root := bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: document}
			var update any = s.operators(root)
			if s.IntN(2) == 0 {
				update = bson.A{bson.M{"$replaceWith": s.edited("$$ROOT", root)}}
			}
			updates = append(updates, mongo.NewUpdateOneModel().SetFilter(bson.M{"_id": document.Lookup("_id")}).SetUpdate(update))
		}
		result, _ := source.BulkWrite(t.Context(), updates, options.BulkWrite().SetOrdered(false)) // the server refuses many
		modified += result.ModifiedCount
	}
	if modified < 1000 {
		t.Fatalf("only %d updates took effect", modified)
	}
	m.equal(applier, "shapes")
	m.neverParked(applier)

	// A late reader gets each document with its deltas in one batch.
	late := m
	late.copy = m.Mongo.Database(m.Name + "late")
	late.equal(m.apply("NAME="+m.Name+"late", "APPLY_AUDIT_TOPIC="+m.Name+".audit", "APPLY_RENAME="+m.NS("*")+"="+m.Name+"late.*"), "shapes")
}

func TestApplyKeepsAwkwardDocumentsExactly(t *testing.T) {
	t.Parallel()
	for _, settings := range [][]string{{"ENCODING=canonical"}, {"ENCODING=bson", "FORMAT=document"}} {
		t.Run(strings.Join(settings, " "), func(t *testing.T) {
			t.Parallel()
			m := newMirror(t)
			m.needs(7, "disambiguatedPaths")
			m.Set(settings...)
			m.Run()
			applier, pad := m.apply(), strings.Repeat("-", 500)
			odd := []bson.Raw{
				bson.Raw(bsoncore.NewDocumentBuilder().AppendString("_id", "\xff").AppendString("\xfe", "\xc3").Build()),
				bson.Raw(bsoncore.NewDocumentBuilder().AppendInt32("_id", 2).AppendInt32("a", 1).AppendInt32("a", 2).AppendString("$oid", "no").Build()),
				bson.Raw(bsoncore.NewDocumentBuilder().AppendInt32("_id", 3).AppendString("large", strings.Repeat("x", 16<<20-100)).Build()),
			}
			_, err := m.DB.Collection("odd").InsertMany(t.Context(), odd)
			harness.Must(t, err)
			m.do(`{"insert":"odd","documents":[{"_id":1},{"_id":"1"},{"_id":null},{"_id":0.1},{"_id":{"$numberDecimal":"0.1"}},{"_id":{"y":1,"x":{"$date":"2020-01-01T00:00:00Z"}}},
				{"_id":{"$minKey":1}},{"_id":{"$numberDecimal":"NaN"}},{"_id":{"$binary":{"base64":"AA==","subType":"80"}}},
				{"_id":4,"a":{"b":1,"pad":%q},"a.b":2,"":{"":1,"pad":%[1]q},"l":[1,2]}]}`, pad)
			m.equal(applier, "odd")

			for _, update := range []string{
				`{"_id":4},"u":[{"$replaceWith":{"$setField":{"field":"a.b","input":"$$ROOT","value":"literal"}}},{"$set":{"a.b":"nested"}}]`,
				`{"_id":4},"u":[{"$replaceWith":{"$setField":{"field":"","input":"$$ROOT","value":{"$setField":{"field":"","input":{"$getField":""},"value":2}}}}}]`,
				`{"_id":4},"u":{"$set":{"l.6":true}}`,
				`{"_id":"1"},"u":{"$set":{"stamp":{"$timestamp":{"t":0,"i":0}}}}`,
				`{"_id":2},"u":{"$set":{"a":12}}`,
				`{"_id":3},"u":{"$set":{"o.p":1}}`,
				`{"_id":1},"u":{"_id":1.0,"now":"a double"}`,
			} {
				m.do(`{"update":"odd","updates":[{"q":%s}]}`, update)
				m.equal(applier, "odd")
			}
			m.do(`{"delete":"odd","deletes":[{"q":{},"limit":0}]}`)
			m.equal(applier, "odd")
			m.neverParked(applier)
		})
	}
}

func TestApplyKeepsADocumentWhoseIDChangesItsCase(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.do(`{"create":"names","collation":{"locale":"en","strength":2}}`)
	m.Run()
	applier := m.apply()
	var lower, upper []string
	for i := range 20 {
		lower, upper = append(lower, fmt.Sprintf(`{"_id":"n%d"}`, i)), append(upper, fmt.Sprintf(`{"_id":"N%d"}`, i))
	}
	m.do(`{"insert":"names","documents":[%s]}`, strings.Join(lower, ","))
	m.equal(applier, "names")
	applier.Stop()
	m.do(`{"delete":"names","deletes":[{"q":{},"limit":0}]}`)
	m.do(`{"insert":"names","documents":[%s]}`, strings.Join(upper, ","))
	m.equal(m.apply(), "names")
}
