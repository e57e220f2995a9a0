package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/fields"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// Images says of an event's two documents whether they are meant.
type Images struct{ Document, Before bool }

func (s Settings) keyFields() (all []field) {
	for _, path := range s.KeyFields {
		all = append(all, newField(path, "KEY_FIELD"))
	}
	return all
}

// placing returns the fields that a record's topic and key come from.
func (s Settings) placing() []field {
	if s.Route == "" {
		return s.keyFields()
	}
	return append(documentRoute(s.Route).fields, s.keyFields()...)
}

// PlacingPaths returns the dotted paths that a record's topic and key come from.
func (s Settings) PlacingPaths() (paths []string) {
	for _, f := range s.placing() {
		paths = append(paths, f.dotted)
	}
	return paths
}

// HeaderPaths returns the dotted paths that HEADERS names.
func (s Settings) HeaderPaths() (paths []string) {
	for _, header := range parseHeaders(s.Headers, "HEADERS") {
		paths = append(paths, header.dotted)
	}
	return paths
}

// Reads returns the images that hold the fields of the topic, the key and the headers.
func (s Settings) Reads() Images {
	outsideID := func(path string) bool { return !newField(path, "").isInKey(nil) }
	moves := slices.ContainsFunc(s.PlacingPaths(), outsideID)
	return Images{Document: moves || slices.ContainsFunc(s.HeaderPaths(), outsideID), Before: moves}
}

// NeedsPreImages returns the setting for which a collection with some shard key must
// store pre-images, so that a delete reaches the place where its document was, or "".
func (s Settings) NeedsPreImages(shardKey []string) (variable string) {
	for _, f := range s.placing() {
		if !f.isInKey(shardKey) && !slices.Contains(s.Skip, change.Delete) {
			return f.variable
		}
	}
	return ""
}

func (s Settings) validateAddress() error {
	hasOwn := fmt.Errorf("the %s format takes no fields here", s.Format)
	if s.Format == Outbox {
		hasOwn = errors.New("the outbox format has TAILRACE_OUTBOX_TOPIC, TAILRACE_OUTBOX_KEY_FIELD and TAILRACE_OUTBOX_HEADERS for this")
	}
	placing, own := s.placing(), s.Traits().OwnKey
	switch {
	case own && len(placing) > 0:
		return setting.Invalid(placing[0].variable, hasOwn)
	case own && len(s.Headers) > 0:
		return setting.Invalid("HEADERS", hasOwn)
	case s.Key == KeyDocumentKey && len(s.KeyFields) > 0:
		return setting.Invalid("KEY_FIELD", errors.New("TAILRACE_KEY=document-key has fields of its own: remove one of the two"))
	case s.Key == KeyPlain && len(s.KeyFields) > 1:
		return setting.Invalid("KEY_FIELD", errors.New("TAILRACE_KEY=plain is the text of one field: name one, or use TAILRACE_KEY=id"))
	case s.Key == KeyNamespaceID && slices.Contains(s.KeyFields, "ns"):
		return setting.Invalid("KEY_FIELD", errors.New("TAILRACE_KEY=namespace-id has ns in the key already"))
	}
	for _, header := range parseHeaders(s.Headers, "HEADERS") {
		if s.Format == CloudEvents && slices.Contains(cloudEventsHeaders, header.name) {
			return setting.Invalid("HEADERS", fmt.Errorf("the cloudevents format sets %s itself", header.name))
		}
	}
	for _, f := range placing {
		if err := s.validatePlacing(f); err != nil {
			return setting.Invalid(f.variable, fmt.Errorf("%q %w", f.dotted, err))
		}
	}
	return validateHeaders(s.Headers, "HEADERS")
}

// validatePlacing shows the field rules a document that has just the field, and sees what they leave.
func (s Settings) validatePlacing(f field) error {
	if f.malformed() {
		return errors.New("is not a dotted path such as customer.number")
	}
	filter, err := fields.New(s.Fields)
	if err != nil || f.path[0] == "_id" {
		return err
	}
	if len(s.Fields.Rename) == 0 && !slices.Contains(s.Fields.Includes(f.dotted), f.dotted) {
		return errors.New("is not published: add it to TAILRACE_FIELDS_INCLUDE")
	}
	if filter == nil {
		return nil
	}
	value := bsoncore.Value{Type: bsoncore.TypeBoolean, Data: []byte{1}}
	for _, name := range slices.Backward(f.path) {
		value = rawbson.Document(bsoncore.NewDocumentBuilder().AppendValue(name, value).Build())
	}
	event, err := filtered(&Output{}, filter, &change.Event{Raw: bsoncore.NewDocumentBuilder().AppendValue("fullDocument", value).Build()})
	if err != nil {
		return err
	}
	switch left := f.in(image{document: event.Document}); {
	case left.Type == 0:
		return errors.New("is not published under that name: name a field as the TAILRACE_FIELDS_ settings leave it")
	case left.Type != bsoncore.TypeBoolean && cmp.Or(string(s.Fields.MaskKey), strings.TrimSpace(s.Fields.MaskKeyFile)) == "":
		return errors.New("is masked, so all documents would have one value: set TAILRACE_MASK_KEY, which gives each value a hash of its own")
	}
	return nil
}
