package simulation

import (
	"fmt"
	"time"

	"tailrace/checkpoint"
)

// These steps of a history leave a document topic out of line with its checkpoint.

func (h *history) adoptPartitions() {
	h.partitions = max(h.partitions, 2) + 1
	for _, collection := range documentCollections {
		for _, topic := range h.topicsOf(collection) {
			h.AddPartitions(topic, h.partitions)
		}
	}
	h.extra = append(h.extra, fmt.Sprint("RULE_DOC_TOPIC_PARTITIONS=", h.partitions))
	h.startAndMaybeCrash()
}

// deleteTopic is for a checkpoint with the topic's id, or for one without, as the first release stored them.
func (h *history) deleteTopic() {
	collection := pick(h, documentCollections)
	h.stopAll()
	if record, found := h.State().Collections[Namespace(collection)]; found && h.random.IntN(2) == 0 {
		record.TopicID = ""
		h.storeCollection("forget the topic's id of", collection, record, nil)
	}
	h.recordsLost = true
	h.DeleteTopic(pick(h, h.topicsOf(collection)))
	h.startAndMaybeCrash()
}

// reset has a collection start again from a time before its latest records.
func (h *history) reset() {
	collection := pick(h, documentCollections)
	h.stopAll()
	state := h.State()
	record, found := state.Collections[Namespace(collection)]
	if found {
		h.rewound = true
		state.Plan.Ready = false
		h.storeCollection("reset", collection, record.AfterReset(), &state.Plan)
		h.extra = append(h.extra, "SNAPSHOT=initial", "START_AT="+time.Now().Add(-time.Second).Format(time.RFC3339))
	}
	h.startAndMaybeCrash()
}

func (h *history) stopAll() {
	h.Thaw()
	h.Stop()
}

func (h *history) storeCollection(what, collection string, record checkpoint.Collection, plan *checkpoint.Plan) {
	changes := checkpoint.NewChanges()
	changes.Plan = plan
	changes.Collections[Namespace(collection)] = &record
	h.Store(what+" "+collection, changes)
}

func (h *history) startAndMaybeCrash() {
	h.start()
	if h.random.IntN(2) == 0 {
		h.crash()
	}
}
