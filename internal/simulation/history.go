package simulation

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

// The collections of a history. Those named for documents have document topics.
var (
	eventCollections    = []string{"event1", "event2", "eventFiltered", "open"}
	documentCollections = []string{"doc1", "doc2", "docFiltered"}
	watched             = slices.Concat(eventCollections, documentCollections)

	constantSettings = []string{"ON_HISTORY_LOST=snapshot", "EXCLUDE=db.excluded", "RULE_DOC_MATCH=db.doc*", "RULE_DOC_FORMAT=document",
		"RULE_DOC_FIELDS_MASK=email", "RULE_EVENT_MATCH=db.event*", "RULE_EVENT_FIELDS_MASK=email",
		"RULE_DEAD_MATCH=db.event2", "RULE_DEAD_DEAD_LETTER_TOPIC=" + deadLetterTopic}
	layouts = [][]string{
		{"WATCH=db.*"},
		{"WATCH=*.*"},
		{"WATCH=db.event1,db.doc1,db.*"},
		{"WATCH=db.event1,db.event2,db.open,db.doc1,db.doc2,db.eventFiltered,db.docFiltered", "SCOPE=database"},
	}
)

// history draws the steps of one run, and remembers which promises they leave standing.
type history struct {
	*Simulation
	random *rand.Rand

	layout   []string
	delivery plan.Delivery
	extra    []string // further settings of the next start

	transactions bool // the collections have a transaction topic
	recordsLost  bool // a data topic was deleted

	since       change.Position // every event after this must be published
	faults      bool            // there was a crash, a takeover or a refusal
	atLeastOnce bool            // some instance ran in that mode, in which faults cause replays
	gap         bool            // the oplog was truncated, so event topics lack deletes
	rewound     bool            // a document topic's position was moved back, so its records repeat
	partitions  int             // that document topics have been grown to, or 0
	routed      bool            // the document collections have routedSettings
	typed       bool            // they have typedSettings
	unmasked    bool            // a collection was renamed to one without masks
}

// RunHistory draws writes and faults from a seed, has the connector catch up, and
// checks the promises of docs/delivery.md. It must be called inside a synctest bubble.
func RunHistory(t *testing.T, seed uint64) *Simulation {
	h := &history{Simulation: New(t, seed), random: rand.New(rand.NewPCG(seed, 0))}
	h.drawSchemas()
	for range h.random.IntN(12) {
		h.write()
	}
	h.drawRouting()
	h.transactions = seed%3 == 0
	h.drawSettings()
	h.start()
	if h.random.IntN(4) == 0 {
		h.crash()
	}
	h.Settle()
	h.since = h.oplog.last().token

	// A history has only some kinds of step, so that each kind also gets runs without the others.
	steps := slices.DeleteFunc(append(h.steps(), h.schemaSteps()...), func(func()) bool { return h.random.IntN(2) == 0 })
	for range 4 + h.random.IntN(12) {
		for range h.random.IntN(4) {
			h.write()
		}
		if len(steps) > 0 {
			pick(h, steps)()
		}
		time.Sleep(time.Duration(pick(h, []int{0, 0, 3, 10, 50, 400})) * time.Millisecond)
	}
	h.finish()
	h.check()
	return h.Simulation
}

func pick[Item any](h *history, items []Item) Item { return items[h.random.IntN(len(items))] }

func (h *history) steps() []func() {
	return []func(){
		h.transaction, h.oversizeWrite, h.rename, h.refuse, h.crash, h.crash, h.takeOver, h.Thaw, h.start, h.changeSettings,
		h.AbortTransactions, h.loseHistory, h.adoptPartitions, h.deleteTopic, h.reset, h.snapshotSome,
		func() { h.Drop(pick(h, watched)) },
		func() { h.Ask(checkpoint.Request{Kind: checkpoint.Snapshot, Namespace: Namespace(pick(h, watched))}) },
		func() { h.Throttle(time.Duration(h.random.Int64N(int64(3 * time.Second / 2)))) },
		func() { h.KafkaOutage(time.Duration(h.random.Int64N(int64(2 * time.Second)))) },
		func() { h.MongoDBOutage(time.Duration(h.random.Int64N(int64(2 * time.Second)))) },
	}
}

func (h *history) drawWrite() Write {
	return Write{Collection: pick(h, watched), ID: h.random.Int32N(6), Op: pick(h, []change.Op{change.Update, change.Update, change.Replace, change.Delete})}
}

func (h *history) write()       { h.Write(h.drawWrite()) }
func (h *history) transaction() { h.Write(h.drawWrite(), h.drawWrite(), h.drawWrite(), h.drawWrite()) }

func (h *history) oversizeWrite() {
	write := h.drawWrite()
	write.Oversize = true
	h.Write(write)
}

func (h *history) rename() {
	names := append([]string{"excluded"}, watched...)
	from, to := pick(h, names), pick(h, names)
	h.unmasked = h.unmasked || !Masked(to)
	h.Rename(from, to)
}

func (h *history) loseHistory() {
	h.gap = true
	h.TruncateOplog()
}

func (h *history) refuse() {
	h.faults = true
	h.Refuse(pick(h, h.topicsOf(pick(h, watched))))
}

func (h *history) drawSettings() {
	h.layout = pick(h, layouts)
	h.delivery = pick(h, []plan.Delivery{plan.AtLeastOnce, plan.ExactlyOnce})
}

func (h *history) start() {
	h.atLeastOnce = h.atLeastOnce || h.delivery == plan.AtLeastOnce
	h.Start(slices.Concat(constantSettings, h.transactionSettings(), filterSettings, h.layout, h.extra, []string{"DELIVERY=" + string(h.delivery)})...)
}

func (h *history) changeSettings() {
	h.drawSettings()
	h.start()
}

// crash has the instance die at one of its next requests or replies, with writes under way.
func (h *history) crash() {
	h.faults = true
	h.KillAfter(1 + h.random.IntN(60))
	h.write()
	time.Sleep(time.Duration(h.random.IntN(100)) * time.Millisecond)
	h.Kill()
	h.write()
	h.start()
}

func (h *history) takeOver() {
	h.faults = true
	h.Freeze()
	if h.random.IntN(3) == 0 {
		h.drawSettings()
	}
	h.start()
}

// finish removes every cause of a park that an operator could, and restarts if there was one.
func (h *history) finish() {
	h.Thaw()
	h.FixKafka()
	h.Throttle(0)
	h.awaitRegistry()
	h.Settle()
	for _, record := range h.State().Collections {
		if record.Parked != nil {
			h.start()
			time.Sleep(5 * time.Second) // a collection that is being tried again still shows as parked
			h.Settle()
			break
		}
	}
	if exited, err := h.Exited(); exited {
		h.t.Fatalf("the connector has exited: %v", err)
	}
	h.Stop()
}

func (h *history) check() {
	h.CheckNoLeak()
	h.checkSchemas()
	if used := h.Status().BufferBytes; used != 0 {
		h.t.Errorf("%d bytes of the buffer were not given back", used)
	}
	if h.transactions && h.isHalted() {
		return
	}
	h.checkTransactions()
	for _, collection := range watched {
		if park := h.State().Collections[Namespace(collection)].Parked; park != nil {
			if mayHaveSecrets := !Masked(collection) && (h.unmasked || h.gap); park.Reason != checkpoint.Unmasked || !mayHaveSecrets {
				h.t.Errorf("%s stays parked: %s", collection, park.Message)
			}
			continue
		}
		if (!h.faults || !h.atLeastOnce) && !h.rewound {
			h.CheckNoReplays(collection)
		}
		if h.routed && slices.Contains(documentCollections, collection) {
			h.checkRouted(collection)
			continue
		}
		if slices.Contains(documentCollections, collection) {
			h.CheckCompacted(collection)
			h.CheckFoldByPosition(collection)
			continue
		}
		if !Filtered(collection) {
			h.CheckComplete(collection, h.since)
		}
		if !h.gap && (collection != "event2" || h.Records(deadLetterTopic) == nil) {
			h.CheckFoldByPosition(collection)
		}
	}
}
