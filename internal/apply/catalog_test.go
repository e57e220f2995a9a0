package apply

import (
	"strings"
	"testing"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
)

var orders = change.Namespace{Database: "shop", Collection: "orders"}

func audited(kind string, second uint32, event string, skipped ...change.Op) entry {
	return entry{Audit: change.Audit{Type: kind, Namespace: orders, Position: at(second), Skipped: skipped}, event: bsontest.Parse(event)}
}

func TestNoAuditEntryEmptiesAnArchive(t *testing.T) {
	for _, skipped := range []change.Op{change.Delete, change.Drop, change.Rename} {
		c := &collection{Source: orders, Exists: true, Owned: true}
		state := topicState{Collections: []*collection{c}}
		for _, e := range []entry{
			audited("copy", 10, `{}`, skipped),
			audited("drop", 20, `{}`, skipped),
			{Audit: change.Audit{Type: change.AuditApplied, Namespace: orders}},
			audited("create", 30, `{"operationDescription":{"collation":{"locale":"en"}}}`, skipped),
			audited("drop", 35, `{}`),
			audited("rename", 40, `{"to":{"db":"shop","coll":"old"}}`, skipped),
		} {
			state.fold(e, nil)
			if !c.Archive || c.NeedsDrop || c.Cutoff != "" || !c.Exists {
				t.Errorf("with %s skipped, after %s: %+v", skipped, e.Type, c)
			}
		}
		if !c.complete() || !c.Snapshot.covers(at(15)) {
			t.Errorf("the snapshot that the drop cut short should be over, and excuse the deltas before: %+v", c.Snapshot)
		}
		state.fold(audited("copy", 50, `{}`), nil)
		if c.Archive || !c.NeedsDrop {
			t.Errorf("after a snapshot with nothing skipped: %+v", c)
		}
	}
	state := topicState{Collections: []*collection{{Source: orders, Exists: true, Owned: true}}}
	state.fold(audited("drop", 20, `{}`, change.Update), nil)
	if !state.Collections[0].NeedsDrop {
		t.Error("skipping updates has made an archive")
	}
}

func TestACatalogRemovesOnlyTheViewsThatAreOlder(t *testing.T) {
	catalog := func(second uint32, names ...string) entry {
		return entry{Audit: change.Audit{Type: change.AuditCatalog, Position: at(second)}, catalog: change.Catalog{Definitions: names}}
	}
	view := audited("create", 20, `{"operationDescription":{"viewOn":"all","pipeline":[]}}`)
	for name, c := range map[string]struct {
		entries []entry
		exists  bool
	}{
		"it is listed":        {[]entry{view, catalog(30, "shop.orders")}, true},
		"it is not":           {[]entry{view, catalog(30)}, false},
		"the list is omitted": {[]entry{view, {Audit: change.Audit{Type: change.AuditCatalog, Position: at(30), Omitted: []string{"definitions"}}}}, true},
		"it was made since":   {[]entry{view, catalog(10)}, true},
		"it is no view":       {[]entry{audited("create", 20, `{"operationDescription":{}}`), catalog(30)}, true},
		"it was a view first": {[]entry{view, catalog(30), audited("drop", 22, `{}`), audited("create", 24, `{"operationDescription":{}}`)}, true},
	} {
		var state topicState
		for _, e := range c.entries {
			state.fold(e, nil)
		}
		// The listing is ahead of the stream, so it must not void the records of a collection that has taken the name.
		if got := state.find(orders); got.Exists != c.exists || got.Cutoff > at(22) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAViewReadsItsCollectionsUnderTheirNewNames(t *testing.T) {
	const view = `{"viewOn":"@a","pipeline":[{"$match":{"from":"a"}},{"$unionWith":"@b"},{"$unionWith":{"coll":"@c","pipeline":[{"$graphLookup":{"from":"@d"}}]}},
		{"$facet":{"f":[{"$lookup":{"from":"@e","pipeline":[{"$unionWith":"@f"}],"as":"e"}}]}}],"collation":{"locale":"en"}}`
	var renames Renames
	if err := renames.UnmarshalText([]byte("shop.*=copy.old_*")); err != nil {
		t.Fatal(err)
	}
	options := bsontest.Parse(strings.ReplaceAll(view, "@", ""))
	if got, err := renameView(orders, options, renames); err != nil || string(got) != string(bsontest.Parse(strings.ReplaceAll(view, "@", "old_"))) {
		t.Errorf("%s, %v", got, err)
	}
	if got, err := renameView(orders, options, nil); err != nil || string(got) != string(options) {
		t.Errorf("without renames: %s, %v", got, err)
	}
	if err := renames.UnmarshalText([]byte("shop.f=other.f")); err != nil {
		t.Fatal(err)
	}
	if _, err := renameView(orders, options, renames); err == nil || !strings.Contains(err.Error(), "reads shop.f") {
		t.Errorf("a view reads another database: %v", err)
	}
}

func TestWhatTheAuditTopicOmittedIsNamedUntilASnapshotBringsIt(t *testing.T) {
	var state topicState
	modify := audited("modify", 20, `{"operationDescription":{}}`)
	modify.Omitted = []string{"operationDescription.validator"}
	for _, e := range []entry{audited("create", 10, `{"operationDescription":{}}`), modify, audited("createIndexes", 30, `{}`)} {
		state.fold(e, nil)
	}
	if causes := state.leftBehind(nil, nil); len(causes) != 1 || !strings.Contains(causes[0], "operationDescription.validator of shop.orders") {
		t.Errorf("left behind: %q", causes)
	}
	if err := state.find(orders).leftBehind(nil); err != nil {
		t.Errorf("its documents do not follow either: %v", err)
	}
	state.fold(audited("copy", 40, `{"options":{"validator":{"a":1}}}`), nil)
	if causes := state.leftBehind(nil, nil); causes != nil {
		t.Errorf("left behind after a snapshot: %q", causes)
	}
}
