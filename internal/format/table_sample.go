package format

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/infer"
	"tailrace/internal/format/typed"
)

// Learn proposes the columns that a sample of documents needs. It passes over those that could not be published.
func (e *Encoder) Learn(sample []bsoncore.Document) {
	if rows := e.rows(sample); e.versions != nil && len(rows) > 0 {
		_ = e.versions.learn(rows...) // Pending tells
	}
}

// rows returns those of some documents that could be published, without what is hidden.
func (e *Encoder) rows(documents []bsoncore.Document) (rows []typed.Row) {
	for _, document := range documents {
		var event change.Event
		if event.Parse(change.AppendRow(nil, change.Snapshot, change.Namespace{}, bsoncore.NewDocumentBuilder().Build(), document)) != nil {
			continue
		}
		if shown, err := e.hide(new(Output), &event); err == nil {
			rows = append(rows, typed.Row{Document: shown.Document})
		}
	}
	return rows
}

// Infer returns the table that a sample would give in the document format, whatever
// format and encoding the settings name, and the rows from which it was learned.
func Infer(s Settings, c Collection, sample []bsoncore.Document) (*infer.Table, []typed.Row, error) {
	e, err := New(Settings{Fields: s.Fields, Projection: s.Projection}, c)
	if err != nil {
		return nil, nil, err
	}
	rows := e.rows(sample)
	return infer.New(c.Namespace, string(s.Flatten)).Learn(infer.Needs{Documents: true, Metadata: s.Metadata}, rows), rows, nil
}
