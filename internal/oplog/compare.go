package oplog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// A differenceError says where the two ways differ. It holds no value of a document, and so no token either.
type differenceError struct {
	event change.Event
	how   string
}

func (e *differenceError) Error() string {
	return fmt.Sprintf("the oplog and the change stream differ on the %s in %s at %s: %s",
		e.event.Op, e.event.Namespace(), change.At(e.event.Time()).Clock().Format(time.RFC3339), e.how)
}

// errBlocked says that a stretch has an entry which only the change stream knows, and so proves nothing.
var errBlocked = errors.New("the stretch cannot be read both ways")

// compare reads from the oplog the stretch that some of the change stream's events
// cover. It returns their kinds if every byte agrees, and else a *differenceError.
func (q *query) compare(ctx, term context.Context, events []bsoncore.Document) (kinds, error) {
	first, last := positionOf(events[0]), positionOf(events[len(events)-1])
	compared, begun := kinds(0), false
	for from, inclusive := first.Time(), true; inclusive || from != last.Time(); inclusive = false {
		s, err := q.read(ctx, term, from, last.Time(), inclusive)
		if err != nil {
			return 0, err
		}
		for _, built := range s.events {
			// The stream's batch may begin and end inside an entry.
			if begun = begun || positionOf(built) >= first; !begun || len(events) == 0 {
				continue
			}
			if !bytes.Equal(built, events[0]) {
				return 0, differenceAt(events[0], "the first field that differs is "+firstDifference(built, events[0]))
			}
			compared |= kindOf(built)
			events = events[1:]
		}
		if s.blocked {
			return 0, errBlocked
		}
		from = s.last
	}
	if len(events) > 0 {
		return 0, differenceAt(events[0], "the oplog gives no such event")
	}
	return compared, nil
}

func differenceAt(raw bsoncore.Document, how string) error {
	difference := &differenceError{how: how}
	_ = difference.event.Parse(raw) // the stream has read it
	return difference
}

// firstDifference names a field at the top of an event, where every name is the server's.
func firstDifference(built, given bsoncore.Document) string {
	rest, _ := fieldsOf(built)
	for name, value := range rawbson.Fields(given) {
		var same bool
		if rest, same = bytes.CutPrefix(rest, rawbson.AppendField(nil, name, value)); !same {
			return string(name)
		}
	}
	name, _, _, _ := change.NextField(rest)
	return string(name)
}

func kindOf(event bsoncore.Document) kinds {
	name, _ := textOf(event.Lookup("operationType"))
	for _, op := range operations {
		if string(op.name) == string(name) {
			return op.kindOf(event.Lookup("lsid").Type != 0)
		}
	}
	return 0
}

func positionOf(event bsoncore.Document) change.Position {
	text, _ := event.Lookup("_id", "_data").StringValueOK()
	return change.Position(text)
}
