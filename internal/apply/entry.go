package apply

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/apply/canonical"
	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// An entry is a record of the audit topic.
type entry struct {
	change.Audit
	offset int64
	event  bsoncore.Document

	// The event, decoded into the one of these that the type names.
	definition  change.Definition
	catalog     change.Catalog
	applied     change.Applied
	repartition change.Repartition
}

// parseEntry gives what was listed at a cluster time the position after that time.
func parseEntry(record broker.Record) (e entry, err error) {
	if err := json.Unmarshal(record.Value, &e.Audit); err != nil {
		return e, fmt.Errorf("it is not Tailrace's: %w", err)
	}
	e.offset = record.Offset
	if len(e.Event) > 0 {
		e.event, err = canonical.AppendDocument(nil, e.Event)
		if err != nil {
			return e, err
		}
	}
	e.Event = nil
	switch e.Type {
	case change.AuditDefinition:
		err = bson.Unmarshal(e.event, &e.definition)
		e.Position = change.After(e.definition.ClusterTime)
	case change.AuditCatalog:
		err = bson.Unmarshal(e.event, &e.catalog)
		e.Position = change.After(e.catalog.ClusterTime)
	case change.AuditApplied:
		err = bson.Unmarshal(e.event, &e.applied)
	case change.AuditPartitions:
		err = bson.Unmarshal(e.event, &e.repartition)
	}
	return e, err
}

// matters reports whether the entry is about one collection, and more than a note for people.
func (e entry) matters() bool {
	return e.Namespace.Collection != "" && !e.Namespace.Internal() &&
		(e.Position != "" || e.Type == change.AuditApplied || e.Type == change.AuditPartitions || e.Type == change.AuditUnappliable)
}

// shared reports whether the entry is about many collections.
func (e entry) shared() bool {
	return e.Type == change.AuditCatalog || e.Type == string(change.DropDatabase)
}

func (e entry) skipsRemovals() bool {
	return slices.ContainsFunc(e.Skipped, func(op change.Op) bool { return op == change.Delete || op == change.Drop || op == change.Rename })
}

// defines reports whether the entry has the whole definition of anything but a plain collection.
func (e entry) defines() bool {
	options := e.options()
	return options != nil && kindOf(e.Namespace, options) != plainKind
}

// options returns all of a collection's options, if the entry has them.
func (e entry) options() bsoncore.Document {
	switch details := e.details(); {
	case e.Type == change.AuditDefinition:
		return bsoncore.Document(e.definition.Options)
	case e.Type == change.AuditCopy:
		return subdocument(e.event, "options")
	case e.Type == string(change.Create), e.Type == string(change.Modify) && details.Lookup("viewOn").Type != 0:
		return without(details, "idIndex")
	}
	return nil
}

func (e entry) details() bsoncore.Document { return subdocument(e.event, "operationDescription") }

func subdocument(document bsoncore.Document, name string) bsoncore.Document {
	inner, _ := document.Lookup(name).DocumentOK()
	return inner
}
