package stack

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	plainListener      = "PLAINTEXT" // also carries the traffic between brokers
	controllerListener = "CONTROLLER"
	proxiedListener    = "PROXIED"
)

// KafkaOptions describes a cluster. The zero value is one plaintext node.
type KafkaOptions struct {
	Nodes int // each is a broker and, with KRaft, a controller
	// Proxied adds a listener that advertises each node's Proxy, so that all the
	// traffic of a client that starts from ProxiedBrokers passes the proxies.
	Proxied    bool
	Listeners  map[string]string // further listeners: name -> security protocol
	Properties map[string]string // override the stack's own
	JVMArgs    []string
	Artifacts  []string // further Maven artifacts on the class path, as group:name:version
	FullSpeed  bool     // the optimising compiler and a large heap, for measurements
}

// Kafka is a running cluster.
type Kafka struct {
	Nodes []*KafkaNode // node i has the broker id i+1
	Dir   string       // deleted by Close

	zooKeeper        *Process // of an old release
	zooKeeperAddress string
}

// KafkaNode is one server of a cluster.
type KafkaNode struct {
	*Process
	ID        int32
	Addresses map[string]string // by listener name
	Proxy     *Proxy            // set with KafkaOptions.Proxied
}

// StartKafka starts a cluster and waits until every broker is in its metadata.
func StartKafka(ctx context.Context, options KafkaOptions) (*Kafka, error) {
	java, err := javaProgram(ctx, kafkaJava())
	if err != nil {
		return nil, err
	}
	jars, err := kafkaJars(ctx, options.Artifacts)
	if err != nil {
		return nil, err
	}
	if options.FullSpeed {
		return startKafka(ctx, javaCommand(java, jars, fullJVM, options.JVMArgs), options)
	}
	archive, err := classArchive(ctx, java, jars)
	if err != nil {
		return nil, err
	}
	return startKafka(ctx, javaCommand(java, jars, quickStartJVM, options.JVMArgs, []string{"-XX:SharedArchiveFile=" + archive}), options)
}

func kafkaJars(ctx context.Context, further []string) (string, error) {
	artifacts := append([]string{"org.apache.kafka:kafka_2.13:" + KafkaVersion(), log4jBinding}, further...)
	return fromMaven(ctx, "kafka-"+KafkaVersion()+"-"+digest(artifacts...), artifacts)
}

// classArchive records the classes that a broker loads, which halves the cost of later starts.
func classArchive(ctx context.Context, java, jars string) (string, error) {
	const file = "kafka.jsa"
	dir, err := cached("kafka-classes-"+digest(java, jars), func(dir string) error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		record := []string{"-XX:ArchiveClassesAtExit=" + filepath.Join(dir, file)}
		kafka, err := startKafka(ctx, javaCommand(java, jars, quickStartJVM, record), KafkaOptions{})
		if err != nil {
			return err
		}
		defer kafka.Close()
		kafka.Nodes[0].Stop()
		return nil
	})
	return filepath.Join(dir, file), err
}

func digest(parts ...string) string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(strings.Join(parts, " "))))
}

func startKafka(ctx context.Context, java []string, options KafkaOptions) (*Kafka, error) {
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	k := &Kafka{Dir: dir}
	if err := k.boot(ctx, java, options); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *Kafka) boot(ctx context.Context, java []string, options KafkaOptions) error {
	protocols := map[string]string{plainListener: "PLAINTEXT"}
	if !usesZooKeeper() {
		protocols[controllerListener] = "PLAINTEXT"
	} else if err := k.startZooKeeper(ctx, java); err != nil {
		return err
	}
	maps.Copy(protocols, options.Listeners)
	if options.Proxied {
		protocols[proxiedListener] = "PLAINTEXT"
	}
	for range max(1, options.Nodes) {
		if err := k.addNode(java, protocols); err != nil {
			return err
		}
	}
	clusterID := base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))
	nodes, ctx := errgroup.WithContext(ctx)
	for _, node := range k.Nodes {
		nodes.Go(func() error {
			properties := k.properties(node, protocols)
			maps.Copy(properties, options.Properties)
			file := k.file(node.ID, ".properties")
			if err := writeProperties(file, properties); err != nil {
				return err
			}
			if !usesZooKeeper() {
				format := slices.Concat(java[1:], []string{"kafka.tools.StorageTool", "format", "-t", clusterID, "-c", file})
				if err := run(exec.CommandContext(ctx, java[0], format...)); err != nil {
					return err
				}
			}
			if err := node.Launch(); err != nil {
				return err
			}
			return node.Await(ctx, func(ctx context.Context) error { return node.sees(ctx, k.Nodes...) })
		})
	}
	return nodes.Wait()
}

func (k *Kafka) addNode(java []string, protocols map[string]string) (err error) {
	node := &KafkaNode{ID: int32(len(k.Nodes) + 1), Addresses: map[string]string{}}
	for listener := range protocols {
		node.Addresses[listener] = FreeAddress()
	}
	node.Process = &Process{
		Command: slices.Concat(java, []string{"kafka.Kafka", k.file(node.ID, ".properties")}),
		LogFile: k.file(node.ID, ".log"),
		Ready:   func(ctx context.Context) error { return node.sees(ctx, node) },
	}
	k.Nodes = append(k.Nodes, node)
	if address, ok := node.Addresses[proxiedListener]; ok {
		node.Proxy, err = StartProxy(address)
	}
	return err
}

func (k *Kafka) file(id int32, suffix string) string {
	return filepath.Join(k.Dir, fmt.Sprint("kafka-", id, suffix))
}

func (k *Kafka) properties(node *KafkaNode, protocols map[string]string) map[string]string {
	var listeners, advertised, protocolMap []string
	for name, address := range node.Addresses {
		listeners = append(listeners, name+"://"+address)
		protocolMap = append(protocolMap, name+":"+protocols[name])
		if name == proxiedListener {
			address = node.Proxy.Address
		}
		advertised = append(advertised, name+"://"+address)
	}
	replicas, majority := strconv.Itoa(len(k.Nodes)), strconv.Itoa(len(k.Nodes)/2+1)
	properties := map[string]string{
		"log.dirs":                       k.file(node.ID, ""),
		"listeners":                      strings.Join(listeners, ","),
		"advertised.listeners":           strings.Join(advertised, ","),
		"listener.security.protocol.map": strings.Join(protocolMap, ","),
		"inter.broker.listener.name":     plainListener,

		"default.replication.factor":               replicas,
		"min.insync.replicas":                      majority,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             "3",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            majority,
		"transaction.state.log.num.partitions":     "3",

		"group.initial.rebalance.delay.ms":                            "0",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
		"log.cleaner.dedupe.buffer.size":                              "8388608",
		"log.index.size.max.bytes":                                    "1048576",
	}
	if usesZooKeeper() {
		maps.Copy(properties, k.zooKeeperProperties(node))
	} else {
		maps.Copy(properties, k.kraftProperties(node))
	}
	return properties
}

// kraftProperties returns what makes a broker one of the cluster's controllers too.
func (k *Kafka) kraftProperties(node *KafkaNode) map[string]string {
	var voters []string
	for _, voter := range k.Nodes {
		voters = append(voters, fmt.Sprint(voter.ID, "@", voter.Addresses[controllerListener]))
	}
	return map[string]string{
		"process.roles":                "broker,controller",
		"node.id":                      fmt.Sprint(node.ID),
		"controller.listener.names":    controllerListener,
		"controller.quorum.voters":     strings.Join(voters, ","),
		"broker.heartbeat.interval.ms": "500",
		"broker.session.timeout.ms":    "6000",
	}
}

// sees returns nil when this node answers and lists the given ones as live brokers.
func (n *KafkaNode) sees(ctx context.Context, nodes ...*KafkaNode) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Addresses[plainListener]))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if !slices.ContainsFunc(metadata.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == node.ID }) {
			return errors.New("a broker has not joined")
		}
	}
	return nil
}

// Brokers returns the plaintext addresses, which pass no proxy.
func (k *Kafka) Brokers() []string { return k.Listener(plainListener) }

// Listener returns each node's address for one of KafkaOptions.Listeners.
func (k *Kafka) Listener(name string) (addresses []string) {
	for _, node := range k.Nodes {
		addresses = append(addresses, node.Addresses[name])
	}
	return addresses
}

// ProxiedBrokers returns the addresses of the nodes' proxies.
func (k *Kafka) ProxiedBrokers() (addresses []string) {
	for _, node := range k.Nodes {
		addresses = append(addresses, node.Proxy.Address)
	}
	return addresses
}

// Close kills the nodes and deletes their data. A nil cluster needs nothing.
func (k *Kafka) Close() {
	if k == nil {
		return
	}
	for _, node := range k.Nodes {
		node.Kill()
		if node.Proxy != nil {
			node.Proxy.Close()
		}
	}
	if k.zooKeeper != nil {
		k.zooKeeper.Kill()
	}
	_ = os.RemoveAll(k.Dir)
}
