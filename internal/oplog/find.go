package oplog

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

const (
	// scanTimeout is long because a query is silent while it passes other collections' entries.
	scanTimeout = 5 * time.Minute
	// mostBatchBytes ends a batch whose entries are far larger than those before. The rest is read again.
	mostBatchBytes = 5 << 20
)

// errGap says that the entry from which a query was to go on is not there: the
// oplog has wrapped, or the member is behind. The change stream can tell which.
var errGap = errors.New("the oplog lacks the last entry that was read")

// query reads a stream's part of the oplog, a reply at a time.
//
// It keeps no cursor. Each reply begins with the entry that ended the one before,
// which proves that none between them is lost: the oplog is cut only at its old
// end, and the server fails a scan that the cut overtakes. Only entries that a
// majority has are read, so none is ever rolled back.
type query struct {
	client     *mongodb.Client
	comment    string
	conditions bson.A
	builder    *Builder
	sizes      source.ReplySizes
	lastCount  int // of events in a stretch
}

// stretch is the events of some entries.
type stretch struct {
	events []bsoncore.Document
	bytes  int
	last   bson.Timestamp // of the last entry
	// blocked says that the next entry is one for the change stream.
	blocked bool
}

// release gives back the memory that only a backlog needs.
func (q *query) release() {
	q.sizes.Release()
	q.builder = nil
}

// read returns the first stretch of the entries from one cluster time through another.
// Both are those of real entries. The first one's events are left out unless inclusive is set.
func (q *query) read(ctx, term context.Context, from, through bson.Timestamp, inclusive bool) (stretch, error) {
	entries, err := q.find(ctx, term, from, through)
	if err != nil {
		return stretch{}, err
	}
	s := stretch{events: make([]bsoncore.Document, 0, q.lastCount+q.lastCount/8)}
	var count, read int
	for _, entry := range rawbson.Fields(entries) {
		if count == 0 {
			s.last.T, s.last.I, _ = bsoncore.Document(entry.Data).Lookup("ts").TimestampOK()
			if s.last != from {
				break
			}
		}
		count++
		read += len(entry.Data)
		if count == 1 && !inclusive {
			continue
		}
		events, time, known := q.builder.Append(s.events, entry.Data)
		if s.blocked = !known; s.blocked {
			break
		}
		s.events = events
		s.last = time
		if s.bytes += q.builder.bytes; s.bytes > mostBatchBytes {
			break
		}
	}
	if count == 0 {
		return stretch{}, errGap
	}
	// The next entry did not fit into the reply, or the member does not have it yet.
	s.blocked = s.blocked || count == 1 && !inclusive
	q.sizes.Received(count, max(read, s.bytes))
	q.lastCount = len(s.events)
	return s, nil
}

func (q *query) find(ctx, term context.Context, from, through bson.Timestamp) (bsoncore.Array, error) {
	count := 1 + q.sizes.Next()
	ends := bson.M{"ts": bson.M{"$in": bson.A{from, through}}}
	reply, err := run(ctx, term, q.client, "local", scanTimeout, bson.D{{Key: "find", Value: "oplog.rs"},
		{Key: "filter", Value: bson.D{{Key: "ts", Value: bson.M{"$gte": from, "$lte": through}}, {Key: "$or", Value: append(bson.A{ends}, q.conditions...)}}},
		{Key: "limit", Value: count}, {Key: "batchSize", Value: count}, {Key: "singleBatch", Value: true},
		{Key: "readConcern", Value: bson.M{"level": "majority"}}, {Key: "comment", Value: q.comment}})
	entries, _ := reply.Lookup("cursor", "firstBatch").ArrayOK()
	return bsoncore.Array(entries), err
}
