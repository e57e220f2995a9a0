// Package checkpoint keeps a connector's positions in a compacted Kafka topic.
// It reads only committed records, and reports one that it cannot understand
// rather than pass over it, so a damaged topic never looks like a first run.
//
// A worker's record is small and written every second. What changes seldom is
// in a record for each collection, written in the same transaction when it does.
package checkpoint

import (
	"time"

	"tailrace/internal/change"
)

// Version is the format of the records that this release writes.
const Version = 1

// Interval is how often a worker commits its checkpoint when nothing is urgent.
const Interval = time.Second

// Worker is the position of one cursor.
type Worker struct {
	// Position holds for each of the worker's collections that has none of its own.
	Position change.Position `json:"position"`
	// Selector is what the worker follows, collections yet to be created included.
	Selector change.Selector `json:"selector"`
	Witness  Witness         `json:"witness,omitzero"`
	// Run counts the times that the worker has started. It keeps the positions of
	// snapshot rows rising across restarts.
	Run uint32 `json:"run"`
	// Published is, after a crash, how far records may have been published. A
	// snapshot row must come after all of them.
	Published change.Position `json:"published,omitempty"`
	// Stopped says that the last owner sent nothing after this record.
	Stopped bool `json:"stopped,omitempty"`
	// Unfenced says that some earlier owner may still hold a batch.
	Unfenced bool `json:"unfenced,omitempty"`
	// Transactions are those that have records up to here, and no END record yet.
	Transactions []Transaction `json:"transactions,omitempty"`
	Report       Report        `json:"report,omitzero"`
}

// Witness is a published event. A cluster whose oplog lacks it is another one,
// or a copy restored from before it.
type Witness struct {
	Namespace change.Namespace `json:"ns"`
	Position  change.Position  `json:"position"`
}

// Activity is what a worker is doing.
type Activity string

// The activities. A worker that is Parked or Finished waits for an operator.
const (
	Running  Activity = "running"
	Paused   Activity = "paused"
	Halted   Activity = "stopped" // paused by Kafka Connect's stop call
	Parked   Activity = "parked"  // all of its collections are, and no more can come
	Finished Activity = "finished"
)

// Report tells people how a worker was doing. Nothing resumes from it.
type Report struct {
	Owner      string                       `json:"owner"`
	Time       time.Time                    `json:"time"`
	Activity   Activity                     `json:"activity"`
	Problem    string                       `json:"problem,omitempty"`   // why it makes no progress
	Throttled  bool                         `json:"throttled,omitempty"` // it has lately waited for a Kafka quota
	CatchUp    CatchUp                      `json:"catchUp,omitzero"`
	Refusal    string                       `json:"refusal,omitempty"` // why Owner has not taken up its latest settings
	LagSeconds float64                      `json:"lagSeconds"`
	OplogStart time.Time                    `json:"oplogStart,omitzero"`
	Rates      map[change.Namespace]float64 `json:"rates,omitempty"` // records a second, where not zero
}

// Collection is what is known of one collection.
type Collection struct {
	Worker string `json:"worker,omitempty"` // "" while it is not watched
	// Position is set while the collection is ahead of or behind its worker.
	Position change.Position `json:"position,omitempty"`
	// Reset makes the next run treat the collection as new.
	Reset bool   `json:"reset,omitempty"`
	UUID  string `json:"uuid,omitempty"`
	// PreviousUUID is the one from before a movePrimary, which may be unfinished and can be aborted.
	PreviousUUID string `json:"previousUuid,omitempty"`

	Topic string `json:"topic,omitempty"`
	// TopicID tells the topic from a later one of its name. It is "" where Kafka gives none.
	TopicID string `json:"topicId,omitempty"`
	// Owned has the ids, by name, of the document topics that no other connector may write to. It is replaced, and never changed.
	Owned map[string]string `json:"owned,omitempty"`
	// Partitions is how many each topic written to had at first, and so how keys are spread.
	Partitions map[string]int `json:"partitions,omitempty"`
	IDType     string         `json:"idType,omitempty"`
	// Settings is a digest of those by which its records are made.
	Settings string `json:"settings,omitempty"`
	Advice   string `json:"advice,omitempty"`
	// Missing says that no collection has the name. It is only for people.
	Missing bool `json:"missing,omitempty"`
	// Gap says that changes may have gone unpublished since a copy last began.
	Gap         bool        `json:"gap,omitempty"`
	DeadLetters DeadLetters `json:"deadLetters,omitzero"`
	SchemaIDs   SchemaIDs   `json:"schemaIds,omitzero"`

	// Withheld has paths that may have been hidden for the collection under another
	// name, and that its own settings would publish. An event with one parks it.
	Withheld []string `json:"withheld,omitempty"`
	// Renamed has the collections with hidden paths that have left this name, oldest first.
	Renamed []Renamed `json:"renamed,omitempty"`

	// Abandoned says why the last copy that an operator asked for was not finished.
	Abandoned string `json:"abandoned,omitempty"`

	// Begun is the event at which it was parked, if that had some of its records by then.
	Begun Begun `json:"begun,omitzero"`

	Parked *Park  `json:"parked,omitempty"`
	Copy   *Copy  `json:"copy,omitempty"`
	Purge  *Purge `json:"purge,omitempty"`
}

// Begun is an event that has had some of its records, which another try leaves out.
type Begun struct {
	Event   change.Position `json:"event"`
	Records []string        `json:"records"` // a digest of each
}

// DeadLetters counts a collection's events that went to a topic for those, and describes the last.
type DeadLetters struct {
	Count  int64     `json:"count"`
	Last   time.Time `json:"last"`
	Reason Reason    `json:"reason"`
	Topic  string    `json:"topic"`
}

// Renamed is a collection that lives on under another name, which may be watched later.
type Renamed struct {
	UUID   string   `json:"uuid"`
	Hidden []string `json:"hidden"`
}

// Condition says in a word what is happening to the collection while its worker runs.
func (c Collection) Condition() string {
	switch {
	case c.Reset:
		return "reset"
	case c.Worker == "":
		return "unwatched"
	case c.Parked != nil:
		return "parked"
	case c.Copy != nil:
		return "copying"
	case c.Purge != nil:
		return "reconciling"
	}
	return "streaming"
}

// Reason is a kind of terminal error.
type Reason string

// The reasons for which a collection is parked.
const (
	HistoryLost  Reason = "history-lost"
	Oversize     Reason = "oversize"
	Refused      Reason = "refused"
	MissingImage Reason = "missing-image"
	DuplicateID  Reason = "duplicate-id"
	Unreadable   Reason = "unreadable-event"
	Unencodable  Reason = "unencodable"
	Unmasked     Reason = "unmasked"
	BadTopic     Reason = "topic"
	// NoRegistry needs no operator: the collection goes on when the schema registry answers.
	NoRegistry Reason = "registry"
)

// Park says why a collection has stopped.
type Park struct {
	Reason  Reason    `json:"reason"`
	Message string    `json:"message"` // cause and remedy
	Time    time.Time `json:"time"`

	// Event or Row is what a skip passes. Row is {_id: …} in BSON, in range Range of the copy.
	Event change.Position `json:"event,omitempty"`
	Row   []byte          `json:"row,omitempty"`
	Range int             `json:"range,omitempty"`

	Witness Witness `json:"witness,omitzero"` // the worker's when history was lost
	Topic   string  `json:"topic,omitempty"`  // another writer's, which Adopt takes over
}

// Copy is a snapshot under way. Ids are BSON documents of the form {_id: …}.
type Copy struct {
	Ranges []Range  `json:"ranges,omitempty"` // those unfinished; none before the copy begins
	Only   [][]byte `json:"only,omitempty"`   // a repair copies just these
	Rows   int64    `json:"rows"`
	Total  int64    `json:"total"` // an estimate

	Requested bool `json:"requested,omitempty"` // by an operator
	First     bool `json:"first,omitempty"`     // SNAPSHOT_FILTER limits it
	// Filter is an operator's query in BSON. The copy is of the documents that match.
	Filter []byte `json:"filter,omitempty"`
	// Ahead is, on a sharded cluster, how far the events lie that its rows may already hold.
	Ahead change.Position `json:"ahead,omitempty"`
}

// Partial reports whether the copy only publishes some documents again. It is not announced, and says nothing of the others.
func (c *Copy) Partial() bool { return c.Only != nil || c.Filter != nil }

// Range is a stretch of the _id index. A nil end is open.
type Range struct {
	After   []byte `json:"after,omitempty"`
	Through []byte `json:"through,omitempty"`
}

// Purge is the task to tombstone, once any copy is complete, each key whose
// latest record lies before its partition's mark.
type Purge struct {
	Marks []int64  `json:"marks,omitempty"` // by partition; none until they have been taken
	Only  [][]byte `json:"only,omitempty"`  // a repair considers just these keys
	Done  int      `json:"done,omitempty"`  // partitions
	// Moved limits it to the keys that belong in another partition, and has it come before the snapshot.
	Moved bool `json:"moved,omitempty"`
	// Topics stands for Marks where documents name their topics. It has those that are
	// left, the one under way first, and is nil until marks have been taken.
	Topics []TopicMarks `json:"topics,omitzero"`
}

// TopicMarks is a purge's marks in one topic. An empty topic has none.
type TopicMarks struct {
	Name  string  `json:"name"`
	Marks []int64 `json:"marks,omitempty"`
}

// Current returns the topic that the purge has come to, without a name if that is the collection's own.
func (p Purge) Current() TopicMarks {
	if len(p.Topics) > 0 {
		return p.Topics[0]
	}
	return TopicMarks{Marks: p.Marks}
}

// Control is what operators want of the whole connector: Running, Paused or Halted.
type Control struct {
	Activity Activity `json:"activity"`
}

// Kind is a kind of request.
type Kind string

// The requests.
const (
	Snapshot Kind = "snapshot"
	Repair   Kind = "repair"
	Skip     Kind = "skip"
	Restart  Kind = "restart" // try parked collections again
)

// Request asks a worker for something. It deletes the request in the
// transaction that records the outcome.
type Request struct {
	Kind      Kind             `json:"kind"`
	Time      time.Time        `json:"time"`
	By        string           `json:"by,omitempty"`
	Namespace change.Namespace `json:"ns,omitzero"`
	Worker    string           `json:"worker,omitempty"` // for Restart
	Park      *Park            `json:"park,omitempty"`   // what to Skip
	Copy      *Copy            `json:"copy,omitempty"`   // what to Repair, or the part that a Snapshot is of
	Purge     *Purge           `json:"purge,omitempty"`
}
