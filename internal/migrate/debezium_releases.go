package migrate

import (
	"maps"
	"slices"
	"strings"
)

// presentNames has the options of Debezium 1.x that were renamed. Today's releases do not read the former
// names. heartbeat.topics.prefix is still defined, but since 2.0 nothing names a topic by it.
var presentNames = map[string]string{
	"mongodb.name":              "topic.prefix",
	"mongodb.hosts":             "mongodb.connection.string",
	"database.whitelist":        "database.include.list",
	"database.blacklist":        "database.exclude.list",
	"collection.whitelist":      "collection.include.list",
	"collection.blacklist":      "collection.exclude.list",
	"field.blacklist":           "field.exclude.list",
	"heartbeat.topics.prefix":   "topic.heartbeat.prefix",
	"transaction.topic":         "topic.transaction",
	"initial.sync.max.threads":  "snapshot.max.threads",
	"mongodb.poll.interval.sec": "mongodb.poll.interval.ms",
}

// debeziumFormerNames passes over former names as the connector does. A file that has one in
// place of a required option runs only on an early release, which obeys them.
func (t *translation) debeziumFormerNames() {
	early := t.version.before(2, 0)
	for _, former := range []string{"mongodb.name", "mongodb.hosts"} {
		early = early || t.left[former] != "" && t.left[presentNames[former]] == ""
	}
	for _, former := range slices.Sorted(maps.Keys(presentNames)) {
		if early && t.left[former] != "" {
			t.refuse(former, "its present name is %s; the file is for an early Debezium, and Tailrace writes the records of %s",
				presentNames[former], t.peer.releases.imitated)
		}
		t.ignore(former, "it belongs to an early Debezium; its present name is "+presentNames[former])
	}
}

// debeziumFormerDeletes says in delete.tombstone.handling.mode what unwrap's two earlier options do.
// That option came with 2.5 and wins where it is set. The other two, and their defaults, went with 3.2.
func (t *translation) debeziumFormerDeletes() {
	for _, alias := range items(t.left["transforms"]) {
		prefix := "transforms." + alias + "."
		if t.left[prefix+"type"] != unwrapClass {
			continue
		}
		present, deletes, drops := prefix+"delete.tombstone.handling.mode", prefix+"delete.handling.mode", prefix+"drop.tombstones"
		if t.version.before(2, 5) {
			t.ignore(present, "it came with release 2.5")
		}
		for _, option := range []string{deletes, drops} {
			switch {
			case t.left[present] != "":
				t.ignore(option, "delete.tombstone.handling.mode wins")
			case !t.version.before(3, 2):
				if t.versionAssumed && t.left[option] != "" {
					t.check(option, "Debezium before 3.2 obeys it and writes other records for deletes: give %s if yours is that old", versionFlag)
				}
				t.ignore(option, "it went with release 3.2; its successor is delete.tombstone.handling.mode")
			}
		}
		if t.version.before(3, 2) && t.left[present] == "" {
			t.assume(present, t.formerDeletes(deletes, drops))
		}
	}
}

func (t *translation) formerDeletes(deletes, drops string) string {
	mode := t.choose(deletes, "drop", "rewrite", "none")
	tombstones := t.choose(drops, "true", "false") == "false" && !strings.EqualFold(t.variable("DEBEZIUM_TOMBSTONES").Value, "false")
	switch {
	case mode == "rewrite" && tombstones:
		return "rewrite-with-tombstone"
	case mode == "none" && tombstones:
		t.check(drops, "Debezium writes two tombstones for each delete, and Tailrace writes one")
		return "tombstone"
	case mode == "none" || mode == "drop" && tombstones:
		return "tombstone"
	}
	return mode
}
