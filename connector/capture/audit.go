package capture

import (
	"encoding/json"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format"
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
	record, err := auditRecord(entry, details)
	if err != nil {
		return err
	}
	if entry.Position == "" {
		return a.writer.addNote(a.route, record)
	}
	if err := a.writer.reserve(len(record.Value)); err != nil {
		return err
	}
	return a.writer.add(a.route, record)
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
	if entry.Position != "" {
		record.Headers = append(record.Headers, format.Header{Key: format.HeaderPosition, Value: []byte(entry.Position)})
	}
	record.Value, err = json.Marshal(entry)
	return record, err
}
