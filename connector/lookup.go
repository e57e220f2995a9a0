package connector

import (
	"context"
	"sync"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

const (
	widestWindow = 8192
	lookupBytes  = 16 << 20 // of documents held at once
	idBytes      = 1 << 20  // of ids in one query
)

// lookups holds the documents for a window of a batch's events.
type lookups struct {
	window   int // events; it shrinks until their documents fit
	found    map[foundKey][]bsoncore.Document
	identity []byte
	spliced  []byte
}

type foundKey struct {
	collection *collection
	identity   string
}

// needsDocument reports whether an event must have its document looked up.
func (c *collection) needsDocument(event *change.Event) bool {
	switch {
	case event.Op == change.Update && event.Document == nil:
		// The server's own lookup misses a document whose shard key has changed.
		return c.looksUp || c.traits.Folds && event.Sharded()
	case event.Op == change.Delete: // a move between shards can end in a delete
		return c.traits.Folds && c.keyedByID(event)
	}
	return c.profile.Pipeline != "" && c.seemsRekeyed(event) // which may be the pipeline's doing
}

// mayHaveTwin reports whether an event could give a second document the same key.
func (c *collection) mayHaveTwin(event *change.Event) bool {
	return event.Op == change.Insert && c.keyedByID(event)
}

// keyedByID reports whether records are keyed by less than what tells documents apart.
func (c *collection) keyedByID(event *change.Event) bool {
	return event.Sharded() && c.traits.ByID
}

// lookUp finds the documents that the events from an index on need, with one
// query for each collection, and returns the index up to which it has.
func (s *session) lookUp(ctx context.Context, from int) (ready int, err error) {
	for {
		var queries map[*collection]*source.Lookup
		if queries, ready = s.planLookups(from); len(queries) == 0 {
			return ready, nil
		}
		var fits bool
		err := s.monitor.reading.retry(ctx, func(ctx context.Context) (err error) {
			fits, err = s.runLookups(ctx, queries)
			return err
		})
		if err != nil || fits || ready == from+1 {
			return ready, err
		}
		s.lookups.window = max(1, (ready-from)/4)
	}
}

func (s *session) planLookups(from int) (queries map[*collection]*source.Lookup, until int) {
	l := &s.lookups
	l.found = nil
	bytes := 0
	for until = from; until < len(s.events) && bytes < idBytes && (queries == nil || until-from < l.window); until++ {
		event, c := &s.events[until], s.owners[until]
		if !event.Op.OnDocument() { // what follows may be of another collection with the same name
			return queries, max(until, from+1)
		}
		if c == nil || event.Key == nil || !c.needsDocument(event) && !c.mayHaveTwin(event) || !s.isNew(c, event) {
			continue
		}
		if queries == nil {
			queries, l.found = map[*collection]*source.Lookup{}, make(map[foundKey][]bsoncore.Document, min(l.window, len(s.events)-until))
		}
		if queries[c] == nil {
			queries[c] = &source.Lookup{Namespace: c.namespace, UUID: change.UUID(event.Position), OnlyIDs: true}
		}
		query := queries[c]
		query.IDs, query.After, query.OnlyIDs = append(query.IDs, event.ID()), event.Time(), query.OnlyIDs && !c.needsDocument(event)
		bytes += len(event.Key)
	}
	return queries, until
}

func (s *session) runLookups(ctx context.Context, queries map[*collection]*source.Lookup) (fits bool, err error) {
	l := &s.lookups
	clear(l.found)
	var mu sync.Mutex
	bytes := 0
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for c, query := range queries {
		group.Go(func() error {
			mu.Lock()
			hopeless := bytes > lookupBytes
			mu.Unlock()
			if hopeless {
				return nil
			}
			documents, complete, err := s.reader.Find(ctx, *query)
			mu.Lock()
			defer mu.Unlock()
			if !complete {
				bytes += lookupBytes + 1
			}
			for i, document := range documents {
				bytes += len(document)
				l.identity = format.AppendIdentity(l.identity[:0], source.ID(document))
				key := foundKey{c, string(l.identity)}
				if twins := l.found[key]; twins != nil {
					l.found[key] = append(twins, document)
				} else {
					l.found[key] = documents[i : i+1 : i+1]
				}
			}
			return err
		})
	}
	if err = group.Wait(); bytes < lookupBytes/4 {
		l.window = min(2*l.window, widestWindow)
	}
	return bytes <= lookupBytes, err
}

// documents returns those that have an event's _id: on a sharded collection there can be several.
func (l *lookups) documents(c *collection, event *change.Event) []bsoncore.Document {
	l.identity = format.AppendIdentity(l.identity[:0], event.ID())
	return l.found[foundKey{c, string(l.identity)}]
}
