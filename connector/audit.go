package connector

import (
	"encoding/json"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format"
)

// auditEvent reports DDL.
func (s *session) auditEvent(namespace change.Namespace, event *change.Event) error {
	entry := change.Audit{Type: string(event.Op), Namespace: namespace, Position: change.Position(event.Position)}
	entry.Time = entry.Position.Clock()
	if milliseconds, ok := event.Raw.Lookup("wallTime").DateTimeOK(); ok {
		entry.Time = time.UnixMilli(milliseconds).UTC()
	}
	return s.addAudit(entry, event.Raw)
}

// auditNote reports something that the bridge did or was asked to do.
func (s *session) auditNote(namespace change.Namespace, kind, message string) error {
	return s.addAudit(change.Audit{Time: time.Now().UTC(), Type: kind, Namespace: namespace, Message: message}, nil)
}

// auditCopy reports the options and indexes of a collection whose copy begins,
// and whether consumers have had every change since the copy before.
func (s *session) auditCopy(c *collection, indexes []bsoncore.Document) error {
	list := bsoncore.NewArrayBuilder()
	for _, index := range indexes {
		list.AppendDocument(index)
	}
	description := bsoncore.NewDocumentBuilder().AppendString("uuid", c.info.UUID).
		AppendString("encoding", string(c.profile.Format.Encoding)).AppendArray("indexes", list.Build()).
		AppendBoolean("unbroken", c.record.Copy.Requested && !c.record.Gap)
	if c.info.Options != nil {
		description.AppendDocument("options", c.info.Options)
	}
	return s.auditAmongRows(c, change.AuditCopy, description.Build())
}

// auditCopied reports that a collection's copy is complete.
func (s *session) auditCopied(c *collection) error {
	return s.auditAmongRows(c, change.AuditCopied, nil)
}

func (s *session) auditAmongRows(c *collection, kind string, details bsoncore.Document) error {
	position := change.Position(s.rowPositions()())
	return s.addAudit(change.Audit{Time: time.Now().UTC(), Type: kind, Namespace: c.namespace, Position: position}, details)
}

func (s *session) addAudit(entry change.Audit, details bsoncore.Document) (err error) {
	if s.audit == nil {
		return nil
	}
	if c := s.collections[entry.Namespace]; c != nil {
		entry.Topic = s.settings.topicOf(c.namespace, c.record)
	} else if s.settings.Selector().Match(entry.Namespace) {
		entry.Topic = s.settings.topicOf(entry.Namespace, checkpoint.Collection{})
	}
	if entry.Connector = s.settings.Name; details != nil {
		if entry.Event, _, err = extjson.Canonical.AppendDocument(nil, details); err != nil {
			return err
		}
	}
	key := []byte(entry.Namespace.String())
	record := format.Record{Key: key, Place: format.First, Headers: []format.Header{{Key: "tailrace.op", Value: []byte(entry.Type)}, {Key: "tailrace.ns", Value: key}}}
	if entry.Position != "" {
		record.Headers = append(record.Headers, format.Header{Key: "tailrace.position", Value: []byte(entry.Position)})
	}
	if record.Value, err = json.Marshal(entry); err != nil {
		return err
	}
	if err := s.room(len(record.Value)); err != nil {
		return err
	}
	s.out.add(s.audit, &record)
	s.partial = s.partial || entry.Position != ""
	return nil
}
