package capture

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format"
	"tailrace/sink"
)

// auditor writes the audit topic's records.
type auditor struct {
	settings    plan.Settings
	collections collections
	writer      *writer
	route       *publish.Route // nil if there is no audit topic
}

// event reports DDL.
func (a *auditor) event(namespace change.Namespace, event *change.Event) error {
	entry := change.Audit{Type: string(event.Op), Namespace: namespace, Position: change.Position(event.Position)}
	entry.Time = entry.Position.Clock()
	if milliseconds, ok := event.Raw.Lookup("wallTime").DateTimeOK(); ok {
		entry.Time = time.UnixMilli(milliseconds).UTC()
	}
	return a.add(entry, event.Raw)
}

// note reports something that the bridge did or was asked to do.
func (a *auditor) note(namespace change.Namespace, kind, message string) error {
	return a.add(change.Audit{Time: time.Now().UTC(), Type: kind, Namespace: namespace, Message: message}, nil)
}

// auditValue writes a record that has no place in the stream, and whose event is a value of package change.
func auditValue[Event any](a *auditor, namespace change.Namespace, kind string, event Event) error {
	details, err := bson.Marshal(event)
	if err != nil {
		return err
	}
	return a.add(change.Audit{Time: time.Now().UTC(), Type: kind, Namespace: namespace}, details)
}

// snapshotBegins reports a collection's options and indexes, and whether
// consumers have had every change since the snapshot before.
func (a *auditor) snapshotBegins(c *collection, indexes []bsoncore.Document) error {
	list := bsoncore.NewArrayBuilder()
	for _, index := range indexes {
		list.AppendDocument(index)
	}
	description := bsoncore.NewDocumentBuilder().AppendString("uuid", c.info.UUID).
		AppendString("encoding", string(c.Profile.Format.Encoding)).AppendArray("indexes", list.Build()).
		AppendBoolean("unbroken", c.Task.Snapshot().Requested && !c.Record().Gap)
	if c.info.Options != nil {
		description.AppendDocument("options", c.info.Options)
	}
	return a.addAmongRows(c, change.AuditCopy, description.Build())
}

func (a *auditor) snapshotEnds(c *collection) error {
	return a.addAmongRows(c, change.AuditCopied, nil)
}

func (a *auditor) addAmongRows(c *collection, kind string, details bsoncore.Document) error {
	position := change.Position(a.writer.rowPositions()())
	return a.add(change.Audit{Time: time.Now().UTC(), Type: kind, Namespace: c.Namespace, Position: position}, details)
}

func (a *auditor) add(entry change.Audit, details bsoncore.Document) error {
	if a.route == nil {
		return nil
	}
	entry.Connector = a.settings.Name
	entry.Topic = a.topicOf(entry.Namespace)
	if profile := a.settings.For(entry.Namespace); entry.Topic != "" && profile.Appliable() {
		entry.Unappliable = profile.Unappliable()
	}
	if entry.Topic != "" && entry.Position != "" {
		entry.Skipped = a.skipped(entry.Namespace)
	}
	err := a.write(entry, details)
	if !errors.Is(err, sink.ErrTooLarge) {
		return err
	}
	details, entry.Omitted = withoutLargeFields(details, a.route.Topic.MaxBytes/16)
	return a.write(entry, details)
}

func (a *auditor) write(entry change.Audit, details bsoncore.Document) error {
	record, err := auditRecord(entry, details)
	if err != nil {
		return err
	}
	return a.writer.addShared(a.route, record, entry.Position != "")
}

// withoutLargeFields leaves out the values of more than some bytes, and returns their
// paths. A validator goes whole, since a part of one would say something else.
func withoutLargeFields(document bsoncore.Document, limit int) (_ bsoncore.Document, omitted []string) {
	kept := bsoncore.NewDocumentBuilder()
	fields, _ := document.Elements()
	for _, field := range fields {
		switch nested, isDocument := field.Value().DocumentOK(); {
		case len(field) <= limit:
			kept.AppendValue(field.Key(), field.Value())
		case isDocument && field.Key() != "validator":
			smaller, paths := withoutLargeFields(nested, limit)
			kept.AppendDocument(field.Key(), smaller)
			for _, path := range paths {
				omitted = append(omitted, field.Key()+"."+path)
			}
		default:
			omitted = append(omitted, field.Key())
		}
	}
	return kept.Build(), omitted
}

// warnApply tells apply of records that it could read, and would apply wrongly.
func (a *auditor) warnApply(c *collection) error {
	if c.Profile.Unappliable() == "" || !c.Profile.Appliable() {
		return nil
	}
	return a.note(c.Namespace, change.AuditUnappliable, "`tailrace apply` refuses records that are published with "+c.Profile.Unappliable())
}

// askAboutDeletes finds out whether the pipeline skips a collection's deletes, for its records to say so.
func (a *auditor) askAboutDeletes(ctx context.Context, from Source, c *collection) (err error) {
	if a.route != nil && c.Profile.Pipeline != "" && !c.traits.Folds && c.Profile.Appliable() {
		c.skipsDeletes, err = from.SkipsDeletes(ctx, c.Profile.Pipeline, c.Namespace)
	}
	return err
}

// skipped returns the operations that a watched collection's topic leaves out.
func (a *auditor) skipped(namespace change.Namespace) []change.Op {
	skipped := a.settings.For(namespace).Format.Skip
	if c := a.collections[namespace]; c != nil && c.skipsDeletes && !slices.Contains(skipped, change.Delete) {
		return append(slices.Clone(skipped), change.Delete)
	}
	return skipped
}

func (a *auditor) topicOf(namespace change.Namespace) string {
	if c := a.collections[namespace]; c != nil {
		return a.settings.TopicOf(namespace, c.Record().Topic)
	}
	if a.settings.Selector().Match(namespace) {
		return a.settings.TopicOf(namespace, "")
	}
	return ""
}

func auditRecord(entry change.Audit, details bsoncore.Document) (_ *format.Record, err error) {
	if details != nil {
		entry.Event, _, err = extjson.Canonical.AppendDocument(nil, details)
		if err != nil {
			return nil, err
		}
	}
	key := []byte(entry.Namespace.String())
	record := &format.Record{Key: key, Place: format.First,
		Headers: []format.Header{{Key: format.HeaderOp, Value: []byte(entry.Type)}, {Key: format.HeaderNamespace, Value: key}}}
	if entry.Position != "" { // the token of a collMod holds its whole validator
		record.Headers = append(record.Headers, format.Header{Key: format.HeaderPosition, Value: []byte(entry.Position.Storable())})
	}
	record.Value, err = json.Marshal(entry)
	return record, err
}
