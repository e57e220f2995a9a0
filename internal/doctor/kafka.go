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
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/metadata"

	"tailrace/internal/broker"
)

// cluster is Kafka as this user sees it.
type cluster struct {
	*metadata.Response        // with every topic
	seed               string // the address that answered
	nodes              []node
}

// node is one broker, at the address that it advertises.
type node struct {
	id          int32
	address     string
	unsupported error // what it lacks
	err         error // why it does not answer
}

func (e *checker) readCluster(ctx context.Context) (c cluster, err error) {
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
			c.nodes[i] = node{id: b.NodeID, address: address}
			err := e.kafka.CheckBroker(ctx, address, e.settings.TransactionalID("doctor"))
			if errors.Is(err, broker.ErrUnsupported) {
				c.nodes[i].unsupported = err
			} else {
				c.nodes[i].err = explained(ctx, err)
			}
		})
	}
	greeting.Wait()
	return c, nil
}

func (c cluster) answering() []node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n node) bool { return n.err != nil })
}

func (e *checker) connected(run func(context.Context, cluster) findings) func(context.Context) findings {
	return func(ctx context.Context) findings {
		c, err := e.cluster()
		if err != nil || len(c.answering()) == 0 {
			return unchecked(errNoKafka)
		}
		return run(ctx, c)
	}
}

func (e *checker) checkKafka(context.Context) (all findings) {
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

func checkProtocol(_ context.Context, c cluster) findings {
	for _, n := range c.nodes {
		if n.unsupported != nil {
			return found(Fault, n.unsupported.Error(), "")
		}
	}
	return ok("every broker has transactions, and takes the requests that the bridge makes")
}

// checkCoordinators asks for no coordinator, because that would make Kafka create their topics.
func (e *checker) checkCoordinators(ctx context.Context, c cluster) (all findings) {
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
