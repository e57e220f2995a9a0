package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

const (
	matchBytes    = 1 << 20 // of verdicts kept from one window to the next
	matchOverhead = 64      // of each, beside its fields
)

// matches finds out which documents match their collection's FILTER. The server
// judges, and is shown only the fields that the filter reads. Documents that
// agree in those share a verdict, so a filter on a status soon needs no query.
type matches struct {
	source  Source
	reading *supervise.Activity

	numbers  map[matchKey]int // indexes into verdicts
	verdicts []bool
	bytes    int
	unjudged []unjudged
	asked    []byte // holds their excerpts
	excerpt  []byte
}

type matchKey struct {
	collection *collection
	excerpt    string
}

// unjudged is the excerpts of one collection's documents that the next query is for.
type unjudged struct {
	collection *collection
	excerpts   []bsoncore.Document
	numbers    []int
}

// expect notes a document, if there is one, for the next call of fetch.
func (m *matches) expect(c *collection, document bsoncore.Document) {
	if document == nil {
		return
	}
	excerpt := m.excerptOf(c, document)
	if _, known := m.numbers[matchKey{c, string(excerpt)}]; known {
		return
	}
	if m.numbers == nil {
		m.numbers = map[matchKey]int{}
	}
	number := len(m.verdicts)
	m.numbers[matchKey{c, string(excerpt)}] = number
	m.verdicts = append(m.verdicts, false) // fetch corrects or removes it
	m.bytes += len(excerpt) + matchOverhead
	at := slices.IndexFunc(m.unjudged, func(u unjudged) bool { return u.collection == c })
	if at < 0 {
		at = len(m.unjudged)
		m.unjudged = append(m.unjudged, unjudged{collection: c})
	}
	u := &m.unjudged[at]
	m.asked = append(m.asked, excerpt...)
	u.excerpts = append(u.excerpts, m.asked[len(m.asked)-len(excerpt):])
	u.numbers = append(u.numbers, number)
}

// fetch has the expected documents judged, with one query for each collection.
// After an error no verdict is known.
func (m *matches) fetch(ctx context.Context) error {
	for _, u := range m.unjudged {
		var verdicts []bool
		err := m.reading.Retry(ctx, func(ctx context.Context) (err error) {
			verdicts, err = m.source.Match(ctx, u.collection.Namespace, u.collection.Profile.Filter, u.excerpts)
			if errors.Is(err, source.ErrQueryFailed) {
				return backoff.Permanent(err)
			}
			return err
		})
		if err != nil {
			m.forget()
			return err
		}
		for i, number := range u.numbers {
			m.verdicts[number] = verdicts[i]
		}
	}
	m.unjudged = nil
	m.asked = nil
	return nil
}

// match reports whether a document matches. Nil does not.
func (m *matches) match(ctx context.Context, c *collection, document bsoncore.Document) (bool, error) {
	if document == nil {
		return false, nil
	}
	if number, known := m.numbers[matchKey{c, string(m.excerptOf(c, document))}]; known {
		return m.verdicts[number], nil
	}
	m.expect(c, document)
	err := m.fetch(ctx)
	if errors.Is(err, source.ErrQueryFailed) {
		err = parkFor(checkpoint.Unreadable, fmt.Errorf("%w for a document in %s: make TAILRACE_FILTER tolerate its values, and restart", err, c.Namespace))
	}
	return m.knownToMatch(c, document), err
}

// knownToMatch is match without a query.
func (m *matches) knownToMatch(c *collection, document bsoncore.Document) bool {
	number, known := m.numbers[matchKey{c, string(m.excerptOf(c, document))}]
	return known && m.verdicts[number]
}

// excerptOf returns what a collection's filter reads of a document. It is valid until the next call.
func (m *matches) excerptOf(c *collection, document bsoncore.Document) []byte {
	if c.filterFields == nil {
		return document
	}
	start, dst := bsoncore.AppendDocumentStart(m.excerpt[:0])
	for _, wanted := range c.filterFields {
		for name, value := range rawbson.Fields(document) {
			if string(name) == wanted { // of fields with one name, a query sees the first
				dst = rawbson.AppendField(dst, name, value)
				break
			}
		}
	}
	m.excerpt = rawbson.End(dst, start)
	return m.excerpt
}

// release bounds what is kept between windows.
func (m *matches) release() {
	if m.bytes > matchBytes {
		m.forget()
	}
}

func (m *matches) forget() {
	clear(m.numbers)
	*m = matches{source: m.source, reading: m.reading, numbers: m.numbers, verdicts: m.verdicts[:0]}
}
