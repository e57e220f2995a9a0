package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
)

const topicMap = "topic.namespace.map"

// mongoKafkaTopics translates the prefix, the suffix and the map. In the map a
// collection's name comes first, then a database's, the expressions in order, and *.
func (t *translation) mongoKafkaTopics() {
	separator := t.takeOr("topic.separator", ".")
	prefix, suffix := t.take("topic.prefix"), t.take("topic.suffix")
	decorate := func(template string) string {
		return strings.Join(slices.DeleteFunc([]string{prefix, template, suffix}, func(piece string) bool { return piece == "" }), separator)
	}
	variables := strings.NewReplacer("{sep}", separator, "{coll}", "{collection}", "{sep_coll}", separator+"{collection}",
		"{coll_sep}", "{collection}"+separator, "{sep_coll_sep}", separator+"{collection}"+separator)
	t.set("topic.prefix", "TOPIC", decorate("{db}"+separator+"{collection}"))

	var earlier change.Patterns
	for _, entry := range t.topicEntries() {
		var where change.Patterns
		template, _ := entry.Value.(string)
		switch expression, isExpression := strings.CutPrefix(entry.Key, "/"); {
		case template == "":
		case entry.Key == "*":
			t.set(topicMap, "TOPIC", decorate(template))
		case isExpression:
			t.requireNames(topicMap)
			var err error
			where, err = wholeName.matching(whole(expression), t.watch)
			if err != nil {
				t.refuse(topicMap, "%s %v", expression, err)
			}
			template = variables.Replace(template)
		case strings.Contains(entry.Key, "."):
			where = t.narrowed(topicMap, t.named(topicMap, entry.Key, wholeName))
		default:
			where = t.narrowed(topicMap, t.named(topicMap, entry.Key, databaseName))
			template += separator + "{collection}"
		}
		where = slices.DeleteFunc(t.watched(where), earlier.Covers)
		for _, pattern := range where {
			// Among our rules the more specific wins, so an earlier entry must be that.
			if slices.ContainsFunc(earlier, func(p change.Pattern) bool {
				return p.Overlaps(pattern) && !p.Exact() && p.Specificity() <= pattern.Specificity()
			}) {
				t.refuse(topicMap, "%s overlaps an entry that comes first but is no narrower: make them distinct", entry.Key)
			}
			t.addRule(topicMap, "TOPIC", change.Patterns{pattern}, "TOPIC", decorate(template))
		}
		earlier = append(earlier, where...)
	}
}

// topicEntries returns the map's entries in the order in which they apply.
func (t *translation) topicEntries() (entries bson.D) {
	var written bson.D
	if _, err := readShellJSON(cmp.Or(t.takeKnown(topicMap), "{}"), &written); err != nil {
		t.refuse(topicMap, "it is not a JSON object: %v", err)
	}
	for _, entry := range written {
		if _, isText := entry.Value.(string); !isText {
			t.refuse(topicMap, "the topic of %s is not a string", entry.Key)
		}
		if at := slices.IndexFunc(entries, func(e bson.E) bool { return e.Key == entry.Key }); at >= 0 {
			entries[at] = entry
		} else {
			entries = append(entries, entry)
		}
	}
	rank := func(key string) int {
		switch {
		case strings.HasPrefix(key, "/"):
			return 2
		case strings.Contains(key, "."):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(entries, func(a, b bson.E) int { return rank(a.Key) - rank(b.Key) })
	return entries
}
