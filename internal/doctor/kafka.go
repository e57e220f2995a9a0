package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/metadata"

	"tailrace/internal/broker"
)

// oldestVersions has each request that the bridge makes, with the first version that can do what it needs.
var oldestVersions = map[protocol.ApiKey]int16{
	protocol.Produce: 7, protocol.Fetch: 10, protocol.ListOffsets: 1, protocol.Metadata: 4, protocol.FindCoordinator: 1,
	protocol.InitProducerId: 3, protocol.AddPartitionsToTxn: 0, protocol.EndTxn: 0, protocol.CreateTopics: 4, protocol.DescribeConfigs: 0,
	protocol.JoinGroup: 1, protocol.SyncGroup: 0, protocol.Heartbeat: 0, protocol.LeaveGroup: 0,
}

// cluster is Kafka as this user sees it.
type cluster struct {
	*metadata.Response        // with every topic
	seed               string // the address that answered
	nodes              []node
}

// node is one broker, at the address that it advertises.
type node struct {
	id       int32
	address  string
	versions *apiversions.Response
	err      error
}

func (e *exam) readCluster(ctx context.Context) (c cluster, err error) {
	for range e.seeds { // each attempt goes to one that has not failed
		c.seed = e.kafka.AnyBroker()
		c.Response, err = broker.Call[*metadata.Response](ctx, e.kafka, c.seed, &metadata.Request{IncludeClusterAuthorizedOperations: true}, 0)
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return c, explained(ctx, err)
	}
	c.nodes = make([]node, len(c.Brokers))
	var greeting sync.WaitGroup
	for i, b := range c.Brokers {
		greeting.Go(func() {
			address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
			versions, err := broker.Call[*apiversions.Response](ctx, e.kafka, address, &apiversions.Request{}, 0)
			c.nodes[i] = node{b.NodeID, address, versions, explained(ctx, err)}
		})
	}
	greeting.Wait()
	return c, nil
}

func (c cluster) answering() []node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n node) bool { return n.err != nil })
}

func (e *exam) connected(run func(context.Context, cluster) findings) func(context.Context) findings {
	return func(ctx context.Context) findings {
		c, err := e.cluster()
		if err != nil || len(c.answering()) == 0 {
			return unchecked(errNoKafka)
		}
		return run(ctx, c)
	}
}

func (e *exam) checkKafka(context.Context) (all findings) {
	c, err := e.cluster()
	if errors.Is(err, kafka.SASLAuthenticationFailed) {
		return found(Fault, err.Error(), "")
	} else if err != nil {
		return found(Fault, err.Error(), "check TAILRACE_KAFKA_BROKERS, and that TAILRACE_KAFKA_TLS and TAILRACE_KAFKA_SASL suit that listener")
	}
	for _, n := range c.nodes {
		if n.err != nil {
			all = append(all, found(Fault, fmt.Sprintf("broker %d advertises %s, which does not answer: %v", n.id, n.address, n.err),
				"make that address reachable from here, or change the broker's advertised.listeners")...)
		}
	}
	return all.or(fmt.Sprintf("cluster %s, of %s", c.ClusterID, plural(len(c.nodes), "broker")))
}

func checkProtocol(_ context.Context, c cluster) (all findings) {
	var tooOld, tooNew []string
	for _, n := range c.answering() {
		for key, oldest := range oldestVersions {
			at := slices.IndexFunc(n.versions.ApiKeys, func(offer apiversions.ApiKeyResponse) bool { return offer.ApiKey == int16(key) })
			if at < 0 || n.versions.ApiKeys[at].MaxVersion < oldest {
				tooOld = append(tooOld, key.String())
			} else if n.versions.ApiKeys[at].MinVersion > broker.NewestVersion(key) {
				tooNew = append(tooNew, key.String())
			}
		}
	}
	slices.Sort(tooOld)
	slices.Sort(tooNew)
	all.about(slices.Compact(tooOld), Fault, "a broker lacks %s, or has too old a version", always("use Apache Kafka 3.0 or later, or a service that has its transactions"))
	all.about(slices.Compact(tooNew), Fault, "a broker has dropped the versions of %s that this release sends", always("upgrade Tailrace"))
	return all.or("every broker takes the requests that the bridge makes")
}

// checkCoordinators asks for no coordinator, because that would make Kafka create their topics.
func (e *exam) checkCoordinators(ctx context.Context, c cluster) (all findings) {
	factors := map[string]string{"__consumer_offsets": "offsets.topic.replication.factor", "__transaction_state": "transaction.state.log.replication.factor"}
	for _, existing := range c.Topics {
		delete(factors, existing.Name)
	}
	const well = "the cluster can hold groups and transactions"
	if len(factors) == 0 || len(c.nodes) >= 3 { // which is both factors' default
		return ok(well)
	}
	n := c.answering()[0]
	resource := describeconfigs.RequestResource{ResourceType: int8(kafka.ResourceTypeBroker), ResourceName: strconv.Itoa(int(n.id))}
	for _, name := range factors {
		resource.ConfigNames = append(resource.ConfigNames, name)
	}
	reply, err := broker.Call[*describeconfigs.Response](ctx, e.kafka, n.address, &describeconfigs.Request{Resources: []describeconfigs.RequestResource{resource}}, 0)
	if err != nil {
		return unchecked(explained(ctx, err))
	}
	if len(reply.Resources) == 0 || reply.Resources[0].ErrorCode != 0 {
		return found(Unchecked, "this user may not read the brokers' settings", "with fewer than three brokers, see that neither "+some(resource.ConfigNames)+" exceeds their number")
	}
	var excessive []string
	for _, entry := range reply.Resources[0].ConfigEntries {
		if factor, _ := strconv.Atoi(entry.ConfigValue); factor > len(c.nodes) {
			excessive = append(excessive, entry.ConfigName+"="+entry.ConfigValue)
		}
	}
	all.about(excessive, Fault, "the cluster has "+plural(len(c.nodes), "broker")+", too few for %s",
		always("start more brokers, or lower that, and transaction.state.log.min.isr with it, in server.properties"))
	return all.or(well)
}
