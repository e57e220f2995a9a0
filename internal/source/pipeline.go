package source

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// Pipeline is a user's aggregation stages: the bytes of a BSON array, held as
// a string so that pipelines compare with ==. It acts on document events only;
// drops, renames and other DDL pass it untouched.
type Pipeline string

var allowedStages = []string{"$match", "$project", "$addFields", "$set", "$unset", "$replaceRoot", "$replaceWith", "$redact"}

// bookkeeping is what every event needs. A $project that lists fields keeps these too.
var bookkeeping = []string{"operationType", "clusterTime", "wallTime", "ns", "to", "operationDescription", wrapperField}

// UnmarshalText reads an Extended JSON array of stages, or one stage.
func (p *Pipeline) UnmarshalText(text []byte) error {
	text = bytes.Trim(text, ", \t\r\n")
	if bytes.HasPrefix(text, []byte("{")) {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	var parsed struct{ Stages []bson.Raw }
	if err := bson.UnmarshalExtJSON(fmt.Appendf(nil, `{"stages":%s}`, text), false, &parsed); err != nil {
		return fmt.Errorf(`not a JSON array of stages such as [{"$match":{"operationType":"insert"}}]: %w`, err)
	}
	stages := bsoncore.NewArrayBuilder()
	for i, one := range parsed.Stages {
		if names := change.FieldNames(bsoncore.Document(one)); len(names) != 1 || !slices.Contains(allowedStages, names[0]) {
			return fmt.Errorf("stage %d is %q; a change stream takes one of %s in each stage", i+1, strings.Join(names, ","), strings.Join(allowedStages, ", "))
		}
		stages.AppendDocument(one)
	}
	*p = ""
	if len(parsed.Stages) > 0 {
		*p = Pipeline(stages.Build())
	}
	return nil
}

func (p Pipeline) each(visit func(name string, body bson.RawValue)) {
	values, _ := bson.RawArray(p).Values()
	for _, value := range values {
		only := value.Document().Index(0)
		visit(only.Key(), only.Value())
	}
}

var documentReference = regexp.MustCompile(`fullDocument|\$\$ROOT|\$\$CURRENT|\$jsonSchema`)

// ReadsDocument reports whether the stages could read or change fullDocument,
// which the server must then look up itself, ahead of them.
func (p Pipeline) ReadsDocument() bool {
	reads := documentReference.MatchString(string(p))
	p.each(func(name string, _ bson.RawValue) { reads = reads || name != "$match" })
	return reads
}

// Reshapes reports whether the stages could move a value to another path.
func (p Pipeline) Reshapes() (reshapes bool) {
	p.each(func(name string, _ bson.RawValue) {
		reshapes = reshapes || name != "$match" && name != "$unset" && name != "$redact"
	})
	return reshapes
}

var onDocument = []change.Op{change.Insert, change.Update, change.Replace, change.Delete}

func unlessDDL[Expression bson.RawValue | bson.M](expression Expression, otherwise string) bson.M {
	return bson.M{"$cond": bson.A{bson.M{"$in": bson.A{"$operationType", onDocument}}, expression, otherwise}}
}

// sparingDDL returns a stage's fields with no operator that runs on DDL, where it could fail for want of a document.
func sparingDDL(fields bson.Raw, prefix string) bson.Raw {
	spared := bson.D{}
	elements, _ := fields.Elements()
	for _, element := range elements {
		field := bson.E{Key: element.Key(), Value: element.Value()}
		nested, isDocument := element.Value().DocumentOK()
		names := change.FieldNames(bsoncore.Document(nested))
		switch {
		case element.Value().Type == bson.TypeArray || len(names) > 0 && strings.HasPrefix(names[0], "$"):
			field.Value = unlessDDL(element.Value(), prefix+field.Key)
		case isDocument:
			field.Value = sparingDDL(nested, prefix+field.Key+".")
		}
		spared = append(spared, field)
	}
	raw, _ := bson.Marshal(spared)
	return raw
}

// stages returns the user's stages, each changed to let DDL through.
func (p Pipeline) stages() (stages mongo.Pipeline) {
	p.each(func(name string, body bson.RawValue) {
		fields, _ := body.DocumentOK()
		switch {
		case name == "$match":
			stages = append(stages, stage(name, bson.M{"$or": bson.A{body, bson.M{"operationType": bson.M{"$nin": onDocument}}}}))
		case name == "$redact": // it visits every level, so the test must name the root
			isDDL := bson.M{"$not": bson.M{"$in": bson.A{"$$ROOT.operationType", onDocument}}}
			stages = append(stages, stage(name, bson.M{"$cond": bson.A{isDDL, "$$KEEP", body}}))
		case name == "$replaceWith":
			stages = append(stages, stage(name, unlessDDL(keepingIdentity(body), "$$ROOT")))
		case name == "$replaceRoot" && !fields.Lookup("newRoot").IsZero():
			stages = append(stages, stage("$replaceWith", unlessDDL(keepingIdentity(fields.Lookup("newRoot")), "$$ROOT")))
		case name == "$project" && Includes(fields):
			stages = append(stages, stage(name, withBookkeeping(sparingDDL(fields, "$"))))
		case (name == "$set" || name == "$addFields") && fields != nil:
			stages = append(stages, stage(name, sparingDDL(fields, "$")))
		default:
			stages = append(stages, stage(name, body))
		}
	})
	return stages
}

// Includes reports whether a projection lists what to keep, not what to remove.
func Includes(projection bson.Raw) bool {
	values, _ := projection.Values()
	return slices.ContainsFunc(values, func(value bson.RawValue) bool {
		if nested, ok := value.DocumentOK(); ok {
			return Includes(nested)
		}
		number, isNumber := value.AsInt64OK()
		keep, isBool := value.BooleanOK()
		return keep || number != 0 || !isNumber && !isBool
	})
}

func withBookkeeping(projection bson.Raw) (fields bson.D) {
	elements, _ := projection.Elements()
	missing := slices.Clone(bookkeeping)
	for _, element := range elements {
		fields = append(fields, bson.E{Key: element.Key(), Value: element.Value()})
		top, _, _ := strings.Cut(element.Key(), ".")
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == top })
	}
	for _, name := range missing {
		fields = append(fields, bson.E{Key: name, Value: 1})
	}
	return fields
}

// Through has the server run a pipeline over events that we made, and returns
// what is left of them, in order.
//
// The events travel in the command. Adding the stages to the query that read
// them would run those under the collection's collation, where a change stream
// runs them under the simple one, and the two would filter differently.
func (r Reader) Through(ctx context.Context, pipeline Pipeline, namespace change.Namespace, events []bsoncore.Document) (left []bsoncore.Document, err error) {
	for chunk := range commandChunks(events) {
		passed, err := r.evaluate(ctx, namespace, chunk, pipeline.stages(), bson.E{Key: "collation", Value: bson.M{"locale": "simple"}})
		if err != nil {
			return nil, err
		}
		left = append(left, passed...)
	}
	return left, nil
}
