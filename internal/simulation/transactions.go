package simulation

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// TransactionTopic is the topic that TRANSACTION_TOPIC={name}.transactions names.
const TransactionTopic = "test.transactions"

// End is the END record of a transaction.
type End struct {
	ID          string           `json:"id"`
	Status      string           `json:"status"`
	Events      int64            `json:"event_count"`
	Collections map[string]int64 `json:"collections"`
	DeadLetters map[string]int64 `json:"dead_letters"`

	within *transaction
}

// Ends returns the END records, in order.
func (s *Simulation) Ends() (ends []End) {
	for _, record := range slices.Concat(s.Records(TransactionTopic)...) {
		end := End{within: record.transaction}
		if err := json.Unmarshal(record.Value, &end); err != nil {
			s.t.Fatal(err)
		}
		ends = append(ends, end)
	}
	return ends
}

// part is a record of a transaction.
type part struct {
	Record
	topic string
}

// parts returns the records of each transaction, with or without their replays.
func (s *Simulation) parts(replays bool) map[string][]part {
	byID := map[string][]part{}
	for _, topic := range slices.Sorted(maps.Keys(s.cluster.topics)) {
		records := slices.Concat(s.Records(topic)...)
		if !replays {
			records, _ = withoutReplays(s.Records(topic))
		}
		for _, record := range records {
			if id := record.Headers[format.HeaderTransaction]; id != "" && topic != deadLetterTopic {
				byID[id] = append(byID[id], part{record, topic})
			}
		}
	}
	return byID
}

// CheckTransactions checks that each transaction's records are numbered without a gap, and that its END
// record counts them. With replays, a consumer drops those by position, and may find an END record again.
func (s *Simulation) CheckTransactions(replays bool) {
	s.t.Helper()
	parts, ended := s.parts(!replays), map[string]bool{}
	for _, end := range s.Ends() {
		if ended[end.ID] && !replays {
			s.t.Errorf("transaction %s ends twice", end.ID)
		}
		ended[end.ID] = true
		counts := map[string]int64{}
		var indexes []int64
		for _, part := range parts[end.ID] {
			counts[part.Headers[format.HeaderNamespace]]++
			index, _ := strconv.ParseInt(part.Headers[format.HeaderTransactionIndex], 10, 64)
			indexes = append(indexes, index)
		}
		slices.Sort(indexes)
		numbered := int64(len(indexes)) == end.Events
		for i, index := range indexes {
			numbered = numbered && index == int64(i+1)
		}
		if dead := s.deadLettersOf(end.ID); !maps.Equal(dead, end.DeadLetters) {
			s.t.Errorf("transaction %s has the dead letters %v, and ends with %+v", end.ID, dead, end)
		}
		if !numbered || !maps.Equal(counts, end.Collections) {
			s.t.Errorf("transaction %s has the records %v with the indexes %v, and ends with %+v", end.ID, counts, indexes, end)
		}
	}
	for id := range parts {
		if !ended[id] {
			s.t.Errorf("transaction %s never ends", id)
		}
	}
}

func (s *Simulation) deadLettersOf(id string) map[string]int64 {
	counts, seen := map[string]int64{}, map[change.Position]bool{}
	for _, record := range slices.Concat(s.Records(deadLetterTopic)...) {
		if record.Headers[format.HeaderTransaction] == id && !seen[record.Position] {
			seen[record.Position] = true
			counts[record.Headers[format.HeaderNamespace]]++
		}
	}
	return counts
}

// CheckAtomic checks that each transaction's records and its END record were committed in one Kafka transaction.
func (s *Simulation) CheckAtomic() {
	s.t.Helper()
	parts := s.parts(true)
	for _, end := range s.Ends() {
		for _, part := range parts[end.ID] {
			if part.transaction == nil || part.transaction != end.within {
				s.t.Errorf("the record of %s in %s was not committed with the end of transaction %s", part.Key, part.topic, end.ID)
			}
		}
	}
}

// checkTransactions checks what a history's steps leave standing of those promises.
func (h *history) checkTransactions() {
	exact := !h.faults || !h.atLeastOnce
	if !h.transactions || !exact || h.rewound || h.gap || h.recordsLost {
		return
	}
	h.CheckTransactions(false)
	if !h.atLeastOnce && !h.mayHaveParked() {
		h.CheckAtomic()
	}
}

func (h *history) transactionSettings() []string {
	if !h.transactions {
		return nil
	}
	return []string{"TRANSACTION_TOPIC={name}.transactions"}
}

// isHalted reports whether all collections wait for one that only an operator's word on its masks can free.
func (h *history) isHalted() bool {
	park := h.State().Collections[Namespace("open")].Parked
	return park != nil && park.Reason == checkpoint.Unmasked && (h.unmasked || h.gap)
}

func (h *history) mayHaveParked() bool {
	return slices.ContainsFunc(h.Audit(), func(entry change.Audit) bool { return entry.Type == "parked" })
}

// Prepared is never called, since there are no shards.
func (mongoClient) Prepared(context.Context) ([]string, error) { return nil, nil }
