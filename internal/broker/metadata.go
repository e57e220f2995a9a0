package broker

import (
	"context"
	"fmt"
	"maps"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol/metadata"
)

const censusLifetime = 2 * time.Second

// A layout is one broker's view of the cluster at one time.
type layout struct {
	brokers    map[int32]string // addresses by id
	controller int32
	topics     map[string]metadata.ResponseTopic
}

// layout makes one attempt to read the metadata of some topics, or of all if
// names is nil. It creates none.
func (c *Client) layout(ctx context.Context, names []string) (layout, error) {
	reply, err := Call[*metadata.Response](ctx, c, c.AnyBroker(), &metadata.Request{TopicNames: names}, 0)
	if err != nil {
		return layout{}, err
	}
	view := layout{
		brokers:    make(map[int32]string, len(reply.Brokers)),
		controller: reply.ControllerID,
		topics:     make(map[string]metadata.ResponseTopic, len(reply.Topics)),
	}
	var advertised []string
	for _, broker := range reply.Brokers {
		view.brokers[broker.NodeID] = joinAddress(broker.Host, broker.Port)
		advertised = append(advertised, view.brokers[broker.NodeID])
	}
	for _, topic := range reply.Topics {
		view.topics[topic.Name] = topic
	}
	c.mu.Lock()
	c.advertised = advertised
	c.mu.Unlock()
	if names != nil {
		c.routes.learn(view)
	}
	return view, nil
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// census remembers the partition count of every topic for a moment.
type census struct {
	mu     sync.Mutex
	counts map[string]int
	taken  time.Time
}

// PartitionCounts returns the partition count of each topic that this user may
// see, as of two seconds ago at most.
func (c *Client) PartitionCounts(ctx context.Context) (map[string]int, error) {
	c.census.mu.Lock()
	counts, taken := c.census.counts, c.census.taken
	c.census.mu.Unlock()
	if time.Since(taken) < censusLifetime {
		return maps.Clone(counts), nil
	}
	var view layout
	if err := Retry(ctx, func() (err error) { view, err = c.layout(ctx, nil); return err }); err != nil {
		return nil, fmt.Errorf("list topics: %w", err)
	}
	counts = make(map[string]int, len(view.topics))
	for name, topic := range view.topics {
		if !topic.IsInternal && len(topic.Partitions) > 0 {
			counts[name] = len(topic.Partitions)
		}
	}
	c.census.mu.Lock()
	defer c.census.mu.Unlock()
	c.census.counts, c.census.taken = counts, time.Now()
	return maps.Clone(counts), nil
}
