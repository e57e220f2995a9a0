package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/stack"
)

const tlsListener = "TLS"

// bench holds what all trials share.
type bench struct {
	flags
	dir, binary string
	authority   *stack.Authority
	mongo       *stack.Mongo
	kafka       *stack.Kafka
	mongoURI    string   // for contenders, with any delay
	bootstrap   []string // likewise
	mongoClient *mongo.Client
	registry    *srfake.Registry
	admin       *kadm.Client
	workers     map[string]*stack.Connect // by contender; kept, so that their JVMs stay warm
	backlog     *backlog
	names       int
	warm        bool // the broker
	closers     []func()
}

func (b *bench) open(ctx context.Context) (err error) {
	b.dir, err = stack.TempDir()
	if err != nil {
		return err
	}
	b.onClose(func() { _ = os.RemoveAll(b.dir) })
	b.binary = filepath.Join(b.dir, "tailrace")
	b.workers = map[string]*stack.Connect{}
	if slices.ContainsFunc(b.contenders, func(name string) bool { return strings.HasPrefix(name, tailrace.name) }) {
		if err := stack.Build(ctx, b.binary); err != nil {
			return err
		}
	}
	if err := b.openMongo(ctx); err != nil {
		return err
	}
	if err := b.openKafka(ctx); err != nil {
		return err
	}
	b.registry = srfake.New()
	b.onClose(b.registry.Close)
	b.mongoURI = b.mongo.URI
	b.bootstrap = b.kafka.Brokers()
	if b.delay > 0 {
		return b.addDelay()
	}
	return nil
}

// addDelay puts toxiproxy between the contenders and each server.
func (b *bench) addDelay() error {
	front, err := stack.StartProxy(cmp.Or(b.mongo.Router, b.mongo.Members[0]).Address)
	if err != nil {
		return err
	}
	b.onClose(front.Close)
	b.mongoURI = "mongodb://" + front.Address + "/?directConnection=true"
	b.bootstrap = b.kafka.ProxiedBrokers()
	err = front.Delay(b.delay)
	for _, node := range b.kafka.Nodes {
		err = errors.Join(err, node.Proxy.Delay(b.delay))
	}
	return err
}

func (b *bench) openMongo(ctx context.Context) (err error) {
	b.mongo, err = stack.StartMongo(ctx, stack.MongoOptions{Shards: b.shards, CacheGB: 4, Args: []string{"--oplogSize=16384"}})
	if err != nil {
		return err
	}
	b.onClose(b.mongo.Close)
	b.mongoClient, err = mongo.Connect(options.Client().ApplyURI(b.mongo.URI))
	if err != nil {
		return err
	}
	b.onClose(func() { _ = b.mongoClient.Disconnect(ctx) })
	return nil
}

func (b *bench) openKafka(ctx context.Context) (err error) {
	b.authority, err = stack.NewAuthority(b.dir)
	if err != nil {
		return err
	}
	identity, err := b.authority.Issue("kafka")
	if err != nil {
		return err
	}
	b.kafka, err = stack.StartKafka(ctx, stack.KafkaOptions{
		Nodes:     b.brokers,
		Proxied:   b.delay > 0,
		FullSpeed: true,
		Listeners: map[string]string{tlsListener: "SSL"},
		Properties: map[string]string{
			"ssl.keystore.type": "PEM", "ssl.keystore.location": identity.BothFile,
			"log.segment.delete.delay.ms": "0", "log.initial.task.delay.ms": "0",
		},
	})
	if err != nil {
		return err
	}
	b.onClose(b.kafka.Close)
	client, err := b.newClient()
	if err != nil {
		return err
	}
	b.admin = kadm.NewClient(client)
	b.onClose(client.Close)
	return nil
}

func (b *bench) newClient(further ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(further, kgo.SeedBrokers(b.kafka.Brokers()...), kgo.MetadataMinAge(time.Second))...)
}

// newName returns a name that no database, connector or topic has had.
func (b *bench) newName() string {
	b.names++
	return fmt.Sprint("bench", b.names)
}

func (b *bench) onClose(action func()) { b.closers = append(b.closers, action) }

func (b *bench) close() {
	for _, action := range slices.Backward(b.closers) {
		action()
	}
}

// describe says what was measured on what.
func (b *bench) describe(ctx context.Context) string {
	build, _ := b.mongoClient.Database("admin").RunCommand(ctx, bson.M{"buildInfo": 1}).Raw()
	mongoVersion, _ := build.Lookup("version").StringValueOK()
	text := fmt.Sprintf("%d cores (%s) shared by MongoDB %s, Kafka %s and the contender. Debezium %s on Kafka Connect %s, Java %s. Best of %d rounds, scale %g.",
		runtime.NumCPU(), runtime.GOARCH, mongoVersion, stack.KafkaVersion(), stack.DebeziumVersion, stack.ConnectVersion, stack.JavaRelease, b.rounds, b.scale)
	text += fmt.Sprintf(" Brokers: %d, partitions: %d, shards: %d, added delay: %s.", b.brokers, b.partitions, b.shards, b.delay)
	if b.settings != nil {
		text += fmt.Sprintf(" Tailrace ran with %s.", strings.Join(b.settings, " "))
	}
	if b.mongoKafka == "" {
		text += " MongoDB's connector was left out: name a folder with its jars with `-mongo-kafka`."
	}
	return text
}
