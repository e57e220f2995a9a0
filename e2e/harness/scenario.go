// Package harness runs the built binary against real servers and judges its
// output with franz-go, a client that the product does not use.
//
//	s := harness.New(t)             // own name, database and topics; watches "orders"
//	orders := s.Writer("orders")    // remembers what it writes
//	bridge := s.Run("BUFFER=8MiB")  // returns once ready
//	orders.Mix(500)
//	bridge.Stop()
//	s.Check(orders, harness.Once)   // complete, in order, in the right partitions
//
// Every call fails the test instead of returning an error, every wait is on a
// condition, and all that a test starts ends with it. A package that uses the
// harness calls Main from its TestMain.
package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// Patience bounds every wait. It is no statement about speed.
const Patience = 2 * time.Minute

// Scenario is one test's share of the servers. Topics and databases whose names
// contain Name are deleted after the test.
type Scenario struct {
	T               testing.TB
	Name            string // of the connector; letters and digits, and unique
	CheckpointTopic string
	MongoURI        string
	Brokers         []string
	Mongo           *mongo.Client // writes with a majority
	DB              *mongo.Database
	Kafka           *kgo.Client
	Admin           *kadm.Client
	Env             []string // further variables for the binary, with their full names

	settings    []string
	withoutRace bool
}

// Option changes what New sets up.
type Option func(*Scenario)

// OnMongo uses another deployment than the shared one.
func OnMongo(uri string) Option { return func(s *Scenario) { s.MongoURI = uri } }

// OnKafka uses another cluster than the shared one, through plaintext addresses.
func OnKafka(brokers []string) Option { return func(s *Scenario) { s.Brokers = brokers } }

// WithoutRace runs a binary without the race detector, which multiplies memory.
func WithoutRace() Option { return func(s *Scenario) { s.withoutRace = true } }

// New prepares a scenario whose bridge watches the collection "orders" and
// creates topics of three partitions.
func New(t testing.TB, changes ...Option) *Scenario {
	t.Helper()
	s := &Scenario{T: t, Name: "t" + strings.ToLower(rand.Text()[:9])}
	for _, change := range changes {
		change(s)
	}
	if s.MongoURI == "" {
		s.MongoURI = SharedMongo(t)
	}
	if s.Brokers == nil {
		s.Brokers = SharedBrokers(t)
	}
	s.Mongo = Connect(t, s.MongoURI)
	s.Kafka = NewKafkaClient(t, s.Brokers)
	s.DB = s.Mongo.Database(s.Name + "db")
	s.Admin = kadm.NewClient(s.Kafka)
	s.CheckpointTopic = s.Name + ".checkpoints"
	s.Set("NAME="+s.Name, "MONGO_URI="+s.MongoURI, "KAFKA_BROKERS="+strings.Join(s.Brokers, ","),
		"CHECKPOINT_TOPIC="+s.CheckpointTopic, "TOPIC_PARTITIONS=3")
	s.Watch("orders")
	t.Cleanup(s.deleteData)
	return s
}

// Set changes the settings of every later command. Each is NAME=value, without
// the TAILRACE_ prefix; a bare NAME unsets it.
func (s *Scenario) Set(settings ...string) { s.settings = append(s.settings, settings...) }

// Watch sets WATCH to these collections or patterns of the scenario's database.
func (s *Scenario) Watch(collections ...string) {
	s.Set("WATCH=" + s.NS(strings.Join(collections, ","+s.NS(""))))
}

// NS returns a collection's namespace, which is also its default topic.
func (s *Scenario) NS(collection string) string { return s.DB.Name() + "." + collection }

// Proxy sends the Kafka traffic of every later command through a new proxy.
// The scenario's own readers bypass it.
func (s *Scenario) Proxy() *KafkaProxy {
	proxy := NewKafkaProxy(s.T, s.Brokers)
	s.Set("KAFKA_BROKERS=" + strings.Join(proxy.Brokers, ","))
	return proxy
}

// CreateTopic creates a topic with settings such as "cleanup.policy=compact".
func (s *Scenario) CreateTopic(topic string, partitions int32, settings ...string) {
	s.T.Helper()
	config := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		config[name] = &value
	}
	// With ZooKeeper, a deleted topic keeps its name for a moment.
	Eventually(s.T, "the topic's name is free", func() error {
		_, err := s.Admin.CreateTopic(s.T.Context(), partitions, -1, config, topic)
		if !errors.Is(err, kerr.TopicAlreadyExists) {
			Must(s.T, err)
		}
		return err
	})
	Eventually(s.T, "the new topic has leaders", func() error {
		_, err := offsets(s.Admin.ListEndOffsets(s.T.Context(), topic))
		return err
	})
}

// deleteData keeps shared servers small. It is brief because the test may have
// left its own servers dead.
func (s *Scenario) deleteData() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	topics, _ := s.Admin.ListTopics(ctx)
	for topic := range topics {
		if !strings.Contains(topic, s.Name) {
			delete(topics, topic)
		}
	}
	_, _ = s.Admin.DeleteTopics(ctx, topics.Names()...)
	databases, _ := s.Mongo.ListDatabaseNames(ctx, bson.M{"name": bson.Regex{Pattern: s.Name}})
	for _, database := range databases {
		_ = s.Mongo.Database(database).Drop(ctx)
	}
}

// Connect returns a MongoDB client that writes with a majority and outwaits elections.
func Connect(t testing.TB, uri string) *mongo.Client {
	t.Helper()
	client, err := mongo.Connect(options.Client().SetWriteConcern(writeconcern.Majority()).SetServerSelectionTimeout(Patience).ApplyURI(uri))
	Must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return client
}

// NewKafkaClient returns a franz-go client that notices changes quickly.
func NewKafkaClient(t testing.TB, brokers []string, further ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}, further...)...)
	Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls until check returns nil, and fails with its last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}
