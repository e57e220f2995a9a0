package migrate

import (
	"encoding/json"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
)

// debeziumSnapshotFilters translates the query of each collection that the overrides list.
func (t *translation) debeziumSnapshotFilters(copied change.Patterns) {
	const list = "snapshot.collection.filter.overrides"
	for _, name := range items(t.takeKnown(list)) {
		option := list + "." + name
		text := t.takeKnown(option)
		if text == "" {
			continue
		}
		query, err := readShellJSON(text, new(bson.Raw))
		if err != nil {
			t.refuse(option, "it is not a JSON query: %v", err)
			continue
		}
		if where := t.watched(t.named(list, name, wholeName)); copied.Overlaps(where...) {
			t.setWhere(option, "FILTER", where, "SNAPSHOT_FILTER", query)
		} else {
			t.obsolete(option, "that collection gets no snapshot")
		}
	}
}

// mongoKafkaSnapshotFilter translates a pipeline that only picks documents.
func (t *translation) mongoKafkaSnapshotFilter(copied change.Patterns) {
	option, text := t.snapshotOption("pipeline")
	if text == "" {
		return
	}
	var read struct{ Stages []map[string]json.RawMessage }
	line, err := readShellJSON(`{"stages":`+text+"}", new(bson.Raw))
	if err != nil || json.Unmarshal([]byte(line), &read) != nil {
		t.refuse(option, "it is not a JSON array of stages")
		return
	}
	var queries []string
	for _, stage := range read.Stages {
		if len(stage) != 1 || stage["$match"] == nil {
			t.refuse(option, "only $match is reproduced; if the connector has finished its snapshot, remove the option and turn the snapshot off")
			return
		}
		queries = append(queries, string(stage["$match"]))
	}
	query := strings.Join(queries, ",")
	if len(queries) > 1 {
		query = `{"$and":[` + query + "]}"
	}
	if query != "" && len(copied) > 0 {
		t.set(option, "SNAPSHOT_FILTER", query)
	}
}
