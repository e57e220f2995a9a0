package plan

import (
	"errors"
	"fmt"
	"strings"

	"tailrace/checkpoint"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// checkFilters refuses settings under which FILTER, SKIP_UNCHANGED or FIELDS_INCLUDE could not keep its promise.
func (c *CollectionSettings) checkFilters() error {
	switch term := c.Filter.Unsteady(); {
	case term != "":
		return setting.Invalid("FILTER", fmt.Errorf("with %s a document can start or stop matching without a write, and no event would say so: "+
			"use a fixed value, or have the application set a field", term))
	case c.Filter != "" && c.FullDocument == DocumentOff:
		return setting.Invalid("FULL_DOCUMENT", errors.New("TAILRACE_FILTER needs documents: leave this unset, or use lookup, when-available or required"))
	case c.Filter != "" && c.Pipeline.ReadsDocument():
		return setting.Invalid("FILTER", errors.New("it cannot follow a TAILRACE_PIPELINE that reads or changes documents: make it a $match in the pipeline"))
	case bool(c.SkipUnchanged) && c.Pipeline.ReadsDocument():
		return setting.Invalid("SKIP_UNCHANGED", errors.New("under a TAILRACE_PIPELINE that reads or changes documents, any field may change a record: "+
			"use TAILRACE_FILTER and TAILRACE_FIELDS_EXCLUDE instead of the pipeline"))
	case len(c.Format.Fields.Include) > 0 && c.Pipeline.Reshapes():
		return setting.Invalid("FIELDS_INCLUDE", errors.New("a TAILRACE_PIPELINE that sets or projects fields could copy one that the list leaves out: "+
			"list the fields in a $project of the pipeline instead"))
	}
	return nil
}

// needsOnlyKeys reports whether documents and deltas can stay on the server.
func (c *CollectionSettings) needsOnlyKeys() bool {
	return c.Format.Traits().KeyOnly && c.Filter == "" && !bool(c.SkipUnchanged)
}

// DecidingFields returns the top-level fields on which it depends whether FILTER lets a
// document through, and to which topic and key. It returns nil if that may be any.
func (c *CollectionSettings) DecidingFields() []string {
	names := c.Filter.Fields()
	if names == nil {
		return nil
	}
	for _, path := range c.Format.PlacingPaths() {
		top, _, _ := strings.Cut(path, ".")
		names = append(names, top)
	}
	return names
}

// QueryOf returns the query for the documents of a snapshot.
func (c *CollectionSettings) QueryOf(snapshot *checkpoint.Copy) source.Query {
	query := c.Filter.And(source.Query(snapshot.Filter))
	if snapshot.First {
		return query.And(c.SnapshotFilter)
	}
	return query
}
