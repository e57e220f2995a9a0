package capture

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"tailrace/checkpoint"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

const (
	widestWindow = 8192
	lookupBytes  = 16 << 20 // of documents held at once
	idBytes      = 1 << 20  // of ids in one query
)

// lookups holds the documents for a window of a batch's events.
type lookups struct {
	source  Source
	matches *matches
	tracker *progress.Tracker
	reading *supervise.Activity
	check   bool // a document from a later collection of the same name could show a hidden field

	window   int // events; it shrinks until their documents fit
	found    map[foundKey][]bsoncore.Document
	rejected map[*collection]error // lookups that the server will never carry out
	identity []byte
}

type foundKey struct {
	collection *collection
	identity   string
}

// query is one collection's part of a window.
type query struct {
	collection *collection
	lookup     source.Lookup
	documents  []bsoncore.Document
}

// fetch gets what the first of some events need from the server, and returns for how many events it has.
func (l *lookups) fetch(ctx context.Context, events []classified) (ready int, err error) {
	queries, ready, err := l.find(ctx, events)
	if err != nil {
		return 0, err
	}
	for i := range ready {
		l.expectMatches(events[i].collection, &events[i].event)
	}
	for _, query := range queries {
		if query.collection.Profile.Filter != "" && !query.lookup.OnlyIDs {
			for _, document := range query.documents {
				l.matches.expect(query.collection, document)
			}
		}
	}
	err = l.matches.fetch(ctx)
	if errors.Is(err, source.ErrQueryFailed) { // each document is now judged alone, which finds the one at fault
		return ready, nil
	}
	return ready, err
}

// expectMatches notes the images of an event that FILTER will ask about.
func (l *lookups) expectMatches(c *collection, event *change.Event) {
	if !event.Op.OnDocument() { // a name may pass to a collection with another collation
		l.matches.forget()
	}
	if c == nil || c.Profile.Filter == "" || event.Key == nil || c.Parked() {
		return
	}
	l.matches.expect(c, event.Before)
	l.matches.expect(c, event.Document)
}

// find finds the documents that the first of some events need, with one query
// for each collection, and returns for how many events it has.
func (l *lookups) find(ctx context.Context, events []classified) (_ []*query, ready int, err error) {
	for {
		queries, ready := l.plan(events)
		if len(queries) == 0 {
			return nil, ready, nil
		}
		var fits bool
		err := l.reading.Retry(ctx, func(ctx context.Context) (err error) {
			fits, err = l.run(ctx, queries)
			return err
		})
		// The documents of one id are read whole, however large.
		if oneID := len(queries) == 1 && len(queries[0].lookup.IDs) == 1; err != nil || fits || oneID {
			return queries, ready, err
		}
		l.window = max(1, ready/4)
	}
}

func (l *lookups) plan(events []classified) (queries []*query, count int) {
	l.release()
	var byCollection map[*collection]*query
	for bytes := 0; count < len(events) && bytes < idBytes && (queries == nil || count < l.window); count++ {
		event, c := &events[count].event, events[count].collection
		if !event.Op.OnDocument() { // what follows may be of another collection with the same name
			return queries, max(count, 1)
		}
		if c == nil || event.Key == nil || !c.needsDocument(event) && !c.mayDuplicateID(event) || !l.tracker.IsNew(c.Collection, event.Position) {
			continue
		}
		if queries == nil {
			byCollection = map[*collection]*query{}
			l.rejected = map[*collection]error{}
			l.found = make(map[foundKey][]bsoncore.Document, min(l.window, len(events)-count))
		}
		if byCollection[c] == nil {
			byCollection[c] = &query{collection: c, lookup: source.Lookup{Namespace: c.Namespace, UUID: change.UUID(event.Position), OnlyIDs: true, Check: l.check}}
			queries = append(queries, byCollection[c])
		}
		lookup := &byCollection[c].lookup
		lookup.IDs = append(lookup.IDs, event.ID())
		lookup.After = event.Time()
		lookup.OnlyIDs = lookup.OnlyIDs && !c.needsDocument(event)
		bytes += len(event.Key)
	}
	return queries, count
}

func (l *lookups) run(ctx context.Context, queries []*query) (fits bool, err error) {
	clear(l.found)
	clear(l.rejected)
	var mu sync.Mutex
	bytes := 0
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, query := range queries {
		group.Go(func() error {
			mu.Lock()
			hopeless := bytes > lookupBytes
			mu.Unlock()
			if hopeless {
				return nil
			}
			documents, complete, err := l.source.Find(ctx, query.lookup)
			mu.Lock()
			defer mu.Unlock()
			if mongodb.Rejected(err) { // its text can quote an id
				l.rejected[query.collection] = parkFor(checkpoint.Unreadable, fmt.Errorf(
					"MongoDB rejects the lookup of documents in %s with error %d, whose text is in the server's log", query.collection.Namespace, mongodb.Code(err)))
				return nil
			}
			if !complete {
				bytes += lookupBytes + 1
			}
			query.documents = documents
			bytes += l.keep(query.collection, documents)
			return err
		})
	}
	err = group.Wait()
	if bytes < lookupBytes/4 {
		l.window = min(2*l.window, widestWindow)
	}
	return bytes <= lookupBytes, err
}

// keep files documents by their ids, and returns their size.
func (l *lookups) keep(c *collection, documents []bsoncore.Document) (bytes int) {
	for i, document := range documents {
		bytes += len(document)
		l.identity = format.AppendIdentity(l.identity[:0], source.ID(document))
		key := foundKey{c, string(l.identity)}
		if sameID := l.found[key]; sameID != nil {
			l.found[key] = append(sameID, document)
		} else {
			l.found[key] = documents[i : i+1 : i+1]
		}
	}
	return bytes
}

// documents returns those that have an event's _id: on a sharded collection there can be several.
func (l *lookups) documents(c *collection, event *change.Event) ([]bsoncore.Document, error) {
	l.identity = format.AppendIdentity(l.identity[:0], event.ID())
	return l.found[foundKey{c, string(l.identity)}], l.rejected[c]
}

func (l *lookups) release() {
	l.found = nil
	l.matches.release()
}

// needsDocument reports whether an event must have its document looked up.
func (c *collection) needsDocument(event *change.Event) bool {
	switch {
	case event.Op == change.Update && event.Document == nil:
		// The server's own lookup misses a document whose shard key has changed.
		return c.looksUp || c.traits.Folds && event.Sharded() || c.mayHideDottedName(event)
	case event.Op == change.Delete: // a move between shards can end in a delete
		return c.traits.Folds && c.keyedByID(event)
	}
	return c.Profile.Pipeline != "" && c.seemsRekeyed(event) // which may be the pipeline's doing
}

// mayDuplicateID reports whether an event could give a second document the same key.
func (c *collection) mayDuplicateID(event *change.Event) bool {
	return event.Op == change.Insert && c.keyedByID(event)
}

// keyedByID reports whether records are keyed by less than what tells documents apart.
func (c *collection) keyedByID(event *change.Event) bool {
	return event.Sharded() && c.traits.ByID
}
