package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// store is what one name keeps in the target's database _tailrace.
//
// Each session raises its topic's epoch and stamps every partition with it.
// Every later write names that epoch, so it fails once there is a successor.
type store struct {
	client *mongodb.Client
	name   string
}

// The store's collections. The names of their fields never change.
const (
	topicsCollection     = "topics"                 // topicDocument
	partitionsCollection = "partitions"             // partitionOwner and progress
	targetsCollection    = change.AppliedCollection // reservation
	reportsCollection    = "reports"                // Report
)

func (s store) collection(name string) *mongo.Collection {
	return s.client.Driver().Database(change.OwnDatabase, options.Database().SetWriteConcern(writeconcern.Majority())).Collection(name)
}

func (s store) id(topic string) string { return s.name + "/" + topic }

func (s store) partitionID(topic string, partition int) string {
	return fmt.Sprint(s.id(topic), "/", partition)
}

// all matches the ids of this name.
func (s store) all() bson.M {
	return bson.M{"_id": bson.M{"$gte": s.id(""), "$lt": s.id("\x7f")}}
}

func storeError(err error) error {
	if err == nil || errors.Is(err, errFenced) {
		return err
	}
	return fmt.Errorf("use the target's database %s: %w", change.OwnDatabase, commandError(err, change.Namespace{Database: change.OwnDatabase}))
}

const stateVersion = 1

type topicDocument struct {
	Epoch   int64  `bson:"epoch"`
	Version int    `bson:"version"`
	State   string `bson:"state"` // a topicState as JSON, which keeps the $ of validators out of field names

	Pending pendingCommands `bson:"pending,omitempty"`
}

func (d topicDocument) state(topic string) (state topicState, err error) {
	if d.Version > stateVersion {
		return state, refusal("a newer Tailrace has applied topic %s: upgrade this one", topic)
	}
	if d.State != "" && json.Unmarshal([]byte(d.State), &state) != nil {
		return state, refusal("what the target's database %s holds about topic %s is unreadable: start over under another TAILRACE_NAME", change.OwnDatabase, topic)
	}
	return state, nil
}

// A claim is one session's right to write a topic's state and progress.
type claim struct {
	store store
	topic string
	epoch int64
}

// claimTopic raises the epoch, from a known one unless that is 0.
func (s store) claimTopic(ctx context.Context, topic string, known int64) (_ claim, document topicDocument, err error) {
	filter := bson.M{"_id": s.id(topic)}
	if known != 0 {
		filter["epoch"] = known
	}
	update := bson.M{"$inc": bson.M{"epoch": int64(1)}, "$pull": bson.M{"pending": bson.M{"time": bson.M{"$lt": time.Now().Add(-pendingFor)}}}}
	err = s.collection(topicsCollection).FindOneAndUpdate(ctx, filter, update,
		options.FindOneAndUpdate().SetUpsert(known == 0).SetReturnDocument(options.After)).Decode(&document)
	if errors.Is(err, mongo.ErrNoDocuments) {
		err = errFenced
	}
	return claim{s, topic, document.Epoch}, document, storeError(err)
}

func (c claim) saveState(ctx context.Context, state *topicState) error {
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return c.updateTopic(ctx, bson.M{"$set": bson.M{"version": stateVersion, "state": string(text)}})
}

func (c claim) updateTopic(ctx context.Context, update bson.M) error {
	return fenced(c.store.collection(topicsCollection).UpdateOne(ctx, bson.M{"_id": c.store.id(c.topic), "epoch": c.epoch}, update))
}

func fenced(result *mongo.UpdateResult, err error) error {
	if err == nil && result.MatchedCount == 0 {
		return errFenced
	}
	return storeError(err)
}

// progress is how far a partition has been applied.
type progress struct {
	TopicID string        `bson:"log"`    // Kafka's id of the topic; "" before the first commit
	Offset  int64         `bson:"offset"` // the next to read
	Applied []lastApplied `bson:"marks"`  // one for each collection
}

// lastApplied is the highest position applied, below which a record is a replay.
type lastApplied struct {
	Namespace string `bson:"namespace"`
	Position  string `bson:"position"`
	Cutoff    string `bson:"floor"` // the collection's at that time
}

func (l lastApplied) namespace() (name change.Namespace) {
	_ = name.UnmarshalText([]byte(l.Namespace))
	return name
}

// after returns the progress that records make.
func (p progress) after(records []*record, next int64) progress {
	reached := progress{Offset: next, Applied: slices.Clone(p.Applied)}
	for i, r := range records {
		if i+1 < len(records) && records[i+1].collection == r.collection {
			continue
		}
		latest := lastApplied{r.namespace.String(), string(r.position.Storable()), string(r.collection.Cutoff)}
		reached.Applied = append(slices.DeleteFunc(reached.Applied, func(l lastApplied) bool { return l.Namespace == latest.Namespace }), latest)
	}
	return reached
}

// partitionOwner is stored in one document with the partition's progress.
type partitionOwner struct {
	Epoch   int64    `bson:"epoch"`
	Session bson.Raw `bson:"session"` // the id of the MongoDB session that writes the partition
}

// claimPartition stamps a partition, and notes the session in which it will be
// written. The open transaction of a killed or frozen owner would block that
// for a minute, so after a moment that owner's session is ended.
func (c claim) claimPartition(ctx context.Context, partition int, session bson.Raw) (claimed progress, err error) {
	const moment, longest, codeTimedOut, codeDuplicate = 500, 16_000, 50, 11000
	s, id, epoch := c.store, c.store.partitionID(c.topic, partition), c.epoch
	for limit := moment; ; limit = min(2*limit, longest) { // a slow server must get through too
		command := bson.D{{Key: "findAndModify", Value: partitionsCollection}, {Key: "query", Value: bson.M{"_id": id, "epoch": bson.M{"$lte": epoch}}},
			{Key: "update", Value: bson.M{"$set": partitionOwner{epoch, session}}}, {Key: "upsert", Value: true},
			// The time limit would cover a wait for a majority too. The next save of the topic does that for this write.
			{Key: "maxTimeMS", Value: limit}, {Key: "writeConcern", Value: bson.M{"w": 1}}}
		var reply struct{ Value progress }
		err := s.collection(partitionsCollection).Database().RunCommand(ctx, command).Decode(&reply)
		if hasCode(err, codeDuplicate) {
			return claimed, errFenced
		}
		if !hasCode(err, codeTimedOut) {
			return reply.Value, storeError(err)
		}
		if err := s.killSession(ctx, id, epoch); err != nil {
			return claimed, storeError(err)
		}
	}
}

func (s store) killSession(ctx context.Context, id string, epoch int64) error {
	var owner partitionOwner
	err := s.collection(partitionsCollection).FindOne(ctx, bson.M{"_id": id, "epoch": bson.M{"$lt": epoch}}).Decode(&owner)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.client.Driver().Database("admin").RunCommand(ctx, bson.D{{Key: "killSessions", Value: []bson.Raw{owner.Session}}}).Err()
}

func (c claim) savePartition(ctx context.Context, partition int, reached progress) error {
	filter := bson.M{"_id": c.store.partitionID(c.topic, partition), "epoch": c.epoch}
	return fenced(c.store.collection(partitionsCollection).UpdateOne(ctx, filter, bson.M{"$set": reached}))
}

// peek reads a topic's document and offsets without claiming them.
func (s store) peek(ctx context.Context, topic string, partitions int) (document topicDocument, offsets []int64, err error) {
	durable := options.Collection().SetReadConcern(readconcern.Majority())
	if err := s.collection(topicsCollection).Clone(durable).FindOne(ctx, bson.M{"_id": s.id(topic)}).Decode(&document); err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
		return document, nil, storeError(err)
	}
	for partition := range partitions {
		var reached progress
		if err := s.collection(partitionsCollection).Clone(durable).FindOne(ctx, bson.M{"_id": s.partitionID(topic, partition)}).Decode(&reached); err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
			return document, nil, storeError(err)
		}
		offsets = append(offsets, reached.Offset)
	}
	return document, offsets, nil
}

// eachState visits the state of every topic, if it can be read.
func (s store) eachState(ctx context.Context, visit func(topic string, state topicState)) error {
	cursor, err := s.collection(topicsCollection).Find(ctx, s.all())
	if err != nil {
		return storeError(err)
	}
	defer func() { _ = cursor.Close(ctx) }()
	for cursor.Next(ctx) {
		var document topicDocument
		if err := cursor.Decode(&document); err != nil {
			return storeError(err)
		}
		topic := strings.TrimPrefix(cursor.Current.Lookup("_id").StringValue(), s.id(""))
		if state, err := document.state(topic); err == nil { // the topic's worker reports one that cannot
			visit(topic, state)
		}
	}
	return storeError(cursor.Err())
}

func (s store) saveReports(ctx context.Context, reports []Report) error {
	if len(reports) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var writes []mongo.WriteModel
	for _, report := range reports {
		writes = append(writes, mongo.NewReplaceOneModel().SetFilter(bson.M{"_id": s.id(report.Topic)}).SetReplacement(report).SetUpsert(true))
	}
	_, err := s.collection(reportsCollection).Clone(options.Collection().SetWriteConcern(writeconcern.W1())).BulkWrite(ctx, writes)
	return storeError(err)
}

func (s store) loadReports(ctx context.Context) (reports []Report, err error) {
	cursor, err := s.collection(reportsCollection).Find(ctx, s.all())
	if err == nil {
		err = cursor.All(ctx, &reports)
	}
	return reports, storeError(err)
}
