package source

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// The receiver of a stream passes over events of collections that are not its
// own, and events at or below its position. So the stream hands on no event under
// a name that its filter excludes, and none with a token that does not sort by time.

// checkToken refuses the resume token of a server that only imitates MongoDB.
func checkToken(token bson.Raw) error {
	text, _ := token.Lookup("_data").StringValueOK()
	if len(token) == 0 || strings.HasPrefix(text, "82") {
		return nil
	}
	return setting.Invalid("MONGO_URI", errors.New("this server's resume tokens are not MongoDB's, so its events cannot be ordered or resumed; "+
		"Amazon DocumentDB and Azure Cosmos DB are not supported"))
}

// Atlas's shared tiers store each database under its project's id, which events have been seen to show.
var projectPrefix = regexp.MustCompile(`^[0-9a-f]{24}_`)

// mostNames bounds what a stream remembers where collections come and go.
const mostNames = 4096

// namespaces is what a stream has learnt about the names in its events.
type namespaces struct {
	expected map[string]bool // by the BSON of an event's ns
	prefix   string          // that the provider puts before databases, once it has been seen
}

// errLaterEvent makes the stream read one event at a time, so that those before an unexpected one are handed on.
var errLaterEvent = errors.New("an unexpected event follows others")

// checkNames takes a provider's prefix off the names in events, and fails on a name that is unexpected.
func (s *stream) checkNames(ctx context.Context, events []bsoncore.Document) error {
	for i, raw := range events {
		name := change.Field(raw, "ns").Data
		if name == nil {
			name = unwrapped(raw).Lookup("ns").Data
		}
		if s.names.expected[string(name)] {
			continue
		}
		var event change.Event
		if err := event.Parse(unwrapped(raw)); err != nil {
			return err
		}
		prefixed, err := s.isPrefixed(ctx, &event)
		if err != nil {
			return err
		}
		namespace := event.Namespace()
		if prefixed {
			namespace.Database = strings.TrimPrefix(namespace.Database, s.names.prefix)
			events[i] = rewrapped(raw, withoutPrefix(event.Raw, s.names.prefix))
		}
		if !event.Op.OnDocument() && event.Op != change.Drop || event.Collection == nil {
			continue // the filter lets some DDL of other collections through
		}
		if !s.spec.Selector.Match(namespace) && !namespace.Internal() {
			if i > 0 {
				return errLaterEvent
			}
			return s.unexpected(ctx, &event)
		}
		if s.names.expected == nil || len(s.names.expected) >= mostNames {
			s.names.expected = map[string]bool{}
		}
		s.names.expected[string(name)] = !prefixed
	}
	return nil
}

// isPrefixed tells a provider's prefix from a database that really has such a name.
func (s *stream) isPrefixed(ctx context.Context, event *change.Event) (prefixed bool, err error) {
	given := event.Namespace()
	if event.Op == change.Rename {
		given = event.To()
	}
	prefix := projectPrefix.FindString(given.Database)
	plain := change.Namespace{Database: given.Database[len(prefix):], Collection: given.Collection}
	switch {
	case prefix == "":
	case prefix == s.names.prefix:
		prefixed = true
	case s.spec.Scope.Database != "":
		prefixed = plain.Database == s.spec.Scope.Database
	case event.Op.OnDocument() && !s.spec.Selector.Match(given):
		prefixed = s.spec.Selector.Match(plain)
	case s.spec.Selector.Match(plain):
		var info Info
		info, err = s.Describe(ctx, plain)
		prefixed = info.UUID != "" && info.UUID == string(change.UUID(event.Position))
	}
	if prefixed {
		s.names.prefix = prefix
	}
	return prefixed, err
}

func withoutPrefix(event bsoncore.Document, prefix string) bsoncore.Document {
	for _, field := range []string{"ns", "to"} {
		name, _ := event.Lookup(field).DocumentOK()
		if database, found := name.Lookup("db").StringValueOK(); found {
			plain := bsoncore.Value{Type: bsoncore.TypeString, Data: bsoncore.AppendString(nil, strings.TrimPrefix(database, prefix))}
			event = rawbson.With(event, field, rawbson.Document(rawbson.With(name, "db", plain)))
		}
	}
	return event
}

// unexpected returns an *EventError for the collection whose UUID an event's
// token names. Any other error means that nothing can go on past the event.
func (s *stream) unexpected(ctx context.Context, event *change.Event) error {
	cause := fmt.Errorf("an event came under the name %s, which this change stream does not watch: "+
		"check TAILRACE_PIPELINE and any proxy in front of MongoDB, and restart", event.Namespace())
	failing := &EventError{Namespace: s.spec.Scope, Position: change.Position(event.Position), Err: cause}
	if s.spec.Scope.Collection != "" {
		return failing
	}
	catalog, err := s.Catalog(ctx, s.spec.Selector)
	if err != nil {
		return err
	}
	for namespace, info := range catalog {
		if info.UUID != "" && info.UUID == string(change.UUID(event.Position)) {
			failing.Namespace = namespace
			return failing
		}
	}
	return cause
}

// unwrapped returns the event in a wrapper, and any other event as it is.
func unwrapped(raw bsoncore.Document) bsoncore.Document {
	if inner, found := raw.Lookup(wrapperField).DocumentOK(); found {
		return inner
	}
	return raw
}

// rewrapped returns an event in the form in which raw came.
func rewrapped(raw, event bsoncore.Document) bsoncore.Document {
	if raw.Lookup(wrapperField).Type == 0 {
		return event
	}
	return rawbson.With(raw, wrapperField, rawbson.Document(event))
}
