package source

import (
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/setting"
)

var (
	// identity is the fields that say which event this is, and of which document.
	identity = []string{"_id", "operationType", "ns", "documentKey"}
	// ddlDetails are those that say what a rename or other DDL did.
	ddlDetails = []string{"to", "operationDescription"}
)

// CheckIdentity refuses stages that name one of those fields to change it. Trying
// them on a sample would miss an expression that does so for only some events.
func (p Pipeline) CheckIdentity() error {
	var changed []string
	among := func(names []string, path string) bool {
		top, _, _ := strings.Cut(path, ".")
		return slices.Contains(names, top)
	}
	p.each(func(name string, body bson.RawValue) {
		for path, value := range assignments(name, body) {
			_, isFlag := flag(value)
			if among(slices.Concat(identity, ddlDetails), path) && !keeps(name, path, value) && (name != "$project" || !isFlag) {
				changed = append(changed, path)
			}
		}
		for _, path := range removedPaths(name, body) {
			if among(ddlDetails, path) {
				changed = append(changed, path)
			}
		}
	})
	if len(changed) == 0 {
		return nil
	}
	return setting.Invalid("PIPELINE", fmt.Errorf("it sets or removes the event's %s; leave %s as they are, since they say what happened to which document",
		changed[0], strings.Join(slices.Concat(identity, ddlDetails), ", ")))
}

// keepingIdentity wraps an expression that replaces an event. Where that changes
// the event's identity, the result is the event under its own name and with no
// key, which parks its collection.
func keepingIdentity(replacement bson.RawValue) bson.M {
	var before, after bson.A
	restored := bson.M{}
	for _, name := range identity {
		before = append(before, "$"+name)
		after = append(after, "$$replaced."+name)
		restored[name] = "$" + name
	}
	restored["documentKey"] = nil
	return bson.M{"$let": bson.M{
		"vars": bson.M{"replaced": replacement},
		"in":   bson.M{"$cond": bson.A{bson.M{"$eq": bson.A{before, after}}, "$$replaced", bson.M{"$mergeObjects": bson.A{"$$replaced", restored}}}},
	}}
}
