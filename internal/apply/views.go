package apply

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/source"
)

// defineView creates or alters a view. One that the target has already is left as it is if it is the same.
func (d ddl) defineView(ctx context.Context, c *collection, info source.Info) error {
	want, err := renameView(c.Source, c.Definition.Options, d.settings.Rename)
	if err != nil {
		return err
	}
	have := bsoncore.Document(info.Options)
	differs := func(name string) bool { return !want.Lookup(name).Equal(have.Lookup(name)) }
	sameCollation := fixedOptions(want) == fixedOptions(have)
	if info.Kind == "view" && sameCollation && !differs("viewOn") && !differs("pipeline") {
		return nil
	}
	if err := d.admitView(ctx, c, info); err != nil {
		return err
	}
	c.Owned = true
	if err := d.claim.saveState(ctx, d.state); err != nil {
		return err
	}
	if info.Kind == "view" && sameCollation {
		return d.target.run(ctx, "collMod", c.Target, field("viewOn", want.Lookup("viewOn")), field("pipeline", want.Lookup("pipeline")))
	}
	if info.Kind != "" {
		if err := d.target.drop(ctx, c.Target, info); err != nil {
			return err
		}
	}
	return d.target.run(ctx, "create", c.Target, fields(want)...)
}

// admitView refuses to put a view in the place of what is not ours to replace.
func (d ddl) admitView(ctx context.Context, c *collection, info source.Info) error {
	switch {
	case info.Kind != "" && info.Kind != "view":
		return refusal("%s is a view, and %s on the target is a %s: drop it, or choose another name with TAILRACE_APPLY_RENAME", c.Source, c.Target, info.Kind)
	case c.Owned:
		return nil
	case info.Kind != "" && d.settings.Existing == Refuse:
		return refusal("%s on the target is another view than %s: drop it, or take it over with TAILRACE_APPLY_EXISTING=replace", c.Target, c.Source)
	}
	// A view has no UUID by which to know it for its own source.
	if err := d.checkTarget(&collection{Source: c.Source, Target: c.Target}, info); err != nil {
		return err
	}
	return d.reserve(ctx, c)
}

// renameView returns a view's options with the target's names for all that it reads.
func renameView(view change.Namespace, options bsoncore.Document, renames Renames) (bsoncore.Document, error) {
	r := viewRenamer{view: view, renames: renames}
	options = r.stages(r.name(options, "viewOn"), "pipeline")
	return options, r.err
}

// A viewRenamer returns the very bytes that it was given wherever no name changes.
type viewRenamer struct {
	view    change.Namespace
	renames Renames
	err     error
}

// name renames the collection that a field of a document names, if it has that field.
func (r *viewRenamer) name(document bsoncore.Document, field string) bsoncore.Document {
	name, named := document.Lookup(field).StringValueOK()
	if !named {
		return document
	}
	from := change.Namespace{Database: r.view.Database, Collection: name}
	to := r.renames.Of(from)
	if to.Database != r.renames.Of(r.view).Database {
		r.err = fmt.Errorf("%s is a view that reads %s, and TAILRACE_APPLY_RENAME puts the two into different databases", r.view, from)
	}
	return rawbson.With(document, field, bsoncore.Value{Type: bsoncore.TypeString, Data: bsoncore.AppendString(nil, to.Collection)})
}

// stages renames within the pipeline that a field of a document holds, if it has that field.
func (r *viewRenamer) stages(document bsoncore.Document, field string) bsoncore.Document {
	pipeline := document.Lookup(field)
	if pipeline.Type != bsoncore.TypeArray {
		return document
	}
	var stages []bsoncore.Value
	for _, stage := range documents(pipeline) {
		stages = append(stages, rawbson.Document(r.stage(stage)))
	}
	return rawbson.With(document, field, bsoncore.Value{Type: bsoncore.TypeArray, Data: bsoncore.BuildArray(nil, stages...)})
}

func (r *viewRenamer) stage(stage bsoncore.Document) bsoncore.Document {
	for _, operator := range change.FieldNames(stage) {
		body := subdocument(stage, operator)
		switch {
		case operator == "$unionWith" && body == nil:
			return r.name(stage, operator)
		case operator == "$unionWith":
			body = r.stages(r.name(body, "coll"), "pipeline")
		case slices.Contains([]string{"$lookup", "$graphLookup"}, operator):
			body = r.stages(r.name(body, "from"), "pipeline")
		case operator == "$facet":
			for _, facet := range change.FieldNames(body) {
				body = r.stages(body, facet)
			}
		default:
			continue
		}
		stage = rawbson.With(stage, operator, rawbson.Document(body))
	}
	return stage
}

func fields(document bsoncore.Document) (all []bson.E) {
	for name, value := range rawbson.Fields(document) {
		all = append(all, field(string(name), value))
	}
	return all
}
