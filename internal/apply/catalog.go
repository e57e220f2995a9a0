package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// A kind says what a name stands for at the source.
type kind int

const (
	plainKind      kind = iota // its records make it
	viewKind                   // its definition makes it
	timeSeriesKind             // it has no change stream
	encryptedKind              // the target accepts its documents only from a driver that encrypts them
)

func kindOf(name change.Namespace, options bsoncore.Document) kind {
	viewOn, isView := options.Lookup("viewOn").StringValueOK()
	switch {
	case options.Lookup("timeseries").Type != 0, isView && (change.Namespace{Collection: viewOn}).Internal():
		return timeSeriesKind
	case isView:
		return viewKind
	case change.Encrypted(name, bson.Raw(options)):
		return encryptedKind
	}
	return plainKind
}

func (c *collection) kind() kind { return kindOf(c.Source, c.Definition.Options) }

// hasRecords is false for the kinds of which the bridge publishes only a definition.
func (k kind) hasRecords() bool { return k == plainKind || k == encryptedKind }

// redefine takes the whole definition of anything but a plain collection.
func (c *collection) redefine(at change.Position, options bsoncore.Document) {
	if c.kind().hasRecords() && !kindOf(c.Source, options).hasRecords() {
		c.truncate(at) // a listing can be ahead of the drop of a collection with the same name
	}
	c.Exists = true
	c.Admitted = true
	c.Definition = definition{Options: options}
	c.Snapshot = snapshotState{}
	c.ViewDue = c.kind() == viewKind
}

// forget takes the absence of anything but a plain collection, which may since have taken the name.
func (c *collection) forget() {
	c.Exists = false
	c.ViewDue = false
	if !c.kind().hasRecords() {
		c.NeedsDrop = c.Owned
		c.Definition = definition{}
	}
}

// foldShared takes an entry about many collections: a catalog, or the drop of a database, which has no event for a view.
func (c *collection) foldShared(e entry) {
	if e.Omitted != nil { // a list that is missing says nothing of what is gone
		return
	}
	gone := e.Namespace.Database == c.Source.Database
	if e.Type == change.AuditCatalog {
		gone = !slices.Contains(e.catalog.Definitions, c.Source.String())
		if !slices.Contains(e.catalog.Applied, c.Source.String()) {
			c.Upstream = nil
		}
	}
	if gone && c.kind() != plainKind && e.Position > c.LastAudit {
		c.forget()
	}
}

// leftBehind returns why the target cannot have something that the source has, or nil.
func (c *collection) leftBehind(renames Renames) error {
	switch kind := c.kind(); {
	case !c.Exists:
	case kind == timeSeriesKind:
		return fmt.Errorf("%s is a time-series collection, which has no change stream", c.Source)
	case kind == encryptedKind:
		return fmt.Errorf("%s belongs to Queryable Encryption, which only a driver with the keys can write", c.Source)
	case kind == viewKind && c.Definition.Omitted != nil:
		return c.omitted()
	case kind == viewKind && c.Definition.Options.Lookup("pipeline").Type == 0:
		return fmt.Errorf("%s is a view whose definition the bridge's MongoDB user may not list", c.Source)
	case kind == viewKind:
		_, err := renameView(c.Source, c.Definition.Options, renames)
		return err
	}
	return nil
}

func (c *collection) omitted() error {
	if !c.Exists || c.Definition.Omitted == nil {
		return nil
	}
	return fmt.Errorf("%s of %s was too large for the audit topic (raise its max.message.bytes, restart the bridge, "+
		"and run `tailrace snapshot` for a collection)", strings.Join(c.Definition.Omitted, " and "), c.Source)
}

// leftBehind returns what the target cannot have, apart from what the user has excluded.
func (s topicState) leftBehind(renames Renames, exclude change.Patterns) (causes []string) {
	for _, c := range s.Collections {
		if err := cmp.Or(c.leftBehind(renames), c.omitted()); err != nil && !exclude.Match(c.Source) {
			causes = append(causes, err.Error())
		}
	}
	return causes
}

const leftBehindRemedy = "move each by other means, and name it in TAILRACE_EXCLUDE"
