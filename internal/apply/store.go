package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"tailrace/internal/change"
)

// store is what one name keeps in the target's database _tailrace.
//
// Each session raises its topic's epoch and stamps every partition with it.
// Every later write names that epoch, so it fails once there is a successor.
type store struct {
	name                                 string
	topics, partitions, targets, reports *mongo.Collection
}

func newStore(client *mongo.Client, name string) store {
	own := client.Database(change.OwnDatabase, options.Database().SetWriteConcern(writeconcern.Majority()))
	return store{name, own.Collection("topics"), own.Collection("partitions"), own.Collection("targets"),
		own.Collection("reports", options.Collection().SetWriteConcern(writeconcern.W1()))}
}

func (s store) id(topic string) string { return s.name + "/" + topic }

func (s store) partitionID(topic string, partition int) string {
	return fmt.Sprint(s.id(topic), "/", partition)
}

// all matches the ids of this name.
func (s store) all() bson.M {
	return bson.M{"_id": bson.M{"$gte": s.id(""), "$lt": s.id("\x7f")}}
}

func stored(err error) error {
	if err == nil || errors.Is(err, errFenced) {
		return err
	}
	return fmt.Errorf("use the target's database %s: %w", change.OwnDatabase, tidy(err, change.Namespace{Database: change.OwnDatabase}))
}

const stateVersion = 1

type topicDocument struct {
	Epoch   int64  `bson:"epoch"`
	Version int    `bson:"version"`
	State   string `bson:"state"` // a topicState as JSON, which keeps the $ of validators out of field names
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

// claimTopic raises the epoch, from a known one unless that is 0.
func (s store) claimTopic(ctx context.Context, topic string, known int64) (claimed topicDocument, err error) {
	filter := bson.M{"_id": s.id(topic)}
	if known != 0 {
		filter["epoch"] = known
	}
	err = s.topics.FindOneAndUpdate(ctx, filter, bson.M{"$inc": bson.M{"epoch": int64(1)}},
		options.FindOneAndUpdate().SetUpsert(known == 0).SetReturnDocument(options.After)).Decode(&claimed)
	if errors.Is(err, mongo.ErrNoDocuments) {
		err = errFenced
	}
	return claimed, stored(err)
}

func (s store) saveTopic(ctx context.Context, topic string, epoch int64, state *topicState) error {
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return fenced(s.topics.UpdateOne(ctx, bson.M{"_id": s.id(topic), "epoch": epoch}, bson.M{"$set": bson.M{"version": stateVersion, "state": string(text)}}))
}

func fenced(result *mongo.UpdateResult, err error) error {
	if err == nil && result.MatchedCount == 0 {
		return errFenced
	}
	return stored(err)
}

// progress is how far a partition has been applied.
type progress struct {
	Log    string `bson:"log"`    // Kafka's id of the topic; "" before the first commit
	Offset int64  `bson:"offset"` // the next to read
	Marks  []mark `bson:"marks"`  // one for each collection
}

// A mark is the highest position applied, below which a record is a replay.
type mark struct {
	Namespace string `bson:"namespace"`
	Position  string `bson:"position"`
	Floor     string `bson:"floor"` // the collection's at that time
}

func (m mark) namespace() (name change.Namespace) {
	_ = name.UnmarshalText([]byte(m.Namespace))
	return name
}

// partitionOwner is stored in one document with the partition's progress.
type partitionOwner struct {
	Epoch   int64    `bson:"epoch"`
	Session bson.Raw `bson:"session"` // the id of the MongoDB session that writes the partition
}

// claimPartition stamps a partition, and notes the session in which it will be
// written. The open transaction of a killed or frozen owner would block that
// for a minute, so after a moment that owner's session is ended.
func (s store) claimPartition(ctx context.Context, topic string, partition int, epoch int64, session bson.Raw) (claimed progress, err error) {
	const moment, longest, codeTimedOut, codeDuplicate = 500, 16_000, 50, 11000
	id := s.partitionID(topic, partition)
	for limit := moment; ; limit = min(2*limit, longest) { // a slow server must get through too
		command := bson.D{{Key: "findAndModify", Value: s.partitions.Name()}, {Key: "query", Value: bson.M{"_id": id, "epoch": bson.M{"$lte": epoch}}},
			{Key: "update", Value: bson.M{"$set": partitionOwner{epoch, session}}}, {Key: "upsert", Value: true},
			// The time limit would cover a wait for a majority too. The next save of the topic does that for this write.
			{Key: "maxTimeMS", Value: limit}, {Key: "writeConcern", Value: bson.M{"w": 1}}}
		var reply struct{ Value progress }
		err := s.partitions.Database().RunCommand(ctx, command).Decode(&reply)
		if hasCode(err, codeDuplicate) {
			return claimed, errFenced
		}
		if !hasCode(err, codeTimedOut) {
			return reply.Value, stored(err)
		}
		if err := s.evict(ctx, id, epoch); err != nil {
			return claimed, stored(err)
		}
	}
}

func (s store) evict(ctx context.Context, id string, epoch int64) error {
	var owner partitionOwner
	err := s.partitions.FindOne(ctx, bson.M{"_id": id, "epoch": bson.M{"$lt": epoch}}).Decode(&owner)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.partitions.Database().Client().Database("admin").RunCommand(ctx, bson.D{{Key: "killSessions", Value: []bson.Raw{owner.Session}}}).Err()
}

func (s store) savePartition(ctx context.Context, topic string, partition int, epoch int64, reached progress) error {
	return fenced(s.partitions.UpdateOne(ctx, bson.M{"_id": s.partitionID(topic, partition), "epoch": epoch}, bson.M{"$set": reached}))
}

// A reservation names the source of a target collection.
type reservation struct {
	Source string `bson:"source"`
}

// reserve gives a target collection to a source collection, and returns the one that has it.
func (s store) reserve(ctx context.Context, c *collection) (string, error) {
	var holder reservation
	err := s.targets.FindOneAndUpdate(ctx, bson.M{"_id": s.id(c.Target.String())}, bson.M{"$setOnInsert": reservation{c.Source.String()}},
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&holder)
	return holder.Source, stored(err)
}

// peek reads a topic's state and offsets without claiming them.
func (s store) peek(ctx context.Context, topic string, partitions int) (state topicState, offsets []int64, err error) {
	durable := options.Collection().SetReadConcern(readconcern.Majority())
	var document topicDocument
	if err := s.topics.Clone(durable).FindOne(ctx, bson.M{"_id": s.id(topic)}).Decode(&document); err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
		return state, nil, stored(err)
	}
	for partition := range partitions {
		var reached progress
		if err := s.partitions.Clone(durable).FindOne(ctx, bson.M{"_id": s.partitionID(topic, partition)}).Decode(&reached); err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
			return state, nil, stored(err)
		}
		offsets = append(offsets, reached.Offset)
	}
	state, err = document.state(topic)
	return state, offsets, err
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
	_, err := s.reports.BulkWrite(ctx, writes)
	return stored(err)
}

func (s store) loadReports(ctx context.Context) (reports []Report, err error) {
	cursor, err := s.reports.Find(ctx, s.all())
	if err == nil {
		err = cursor.All(ctx, &reports)
	}
	return reports, stored(err)
}
