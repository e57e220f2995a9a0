// Package broker is Tailrace's way to Kafka: connections, topics and committed
// reads.
//
// A call that takes a context retries passing faults until that context ends,
// and tells the context's observer their real cause. Only Call and its kin make
// a single attempt, for callers that wrap their own steps in Retry. A broker
// that falls silent is noticed within seconds. No call touches its request
// after it has returned, and no read returns a record of an aborted or open
// transaction.
package broker

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segmentio/kafka-go/sasl"
)

// Client is safe for concurrent use.
type Client struct {
	settings  Settings
	id        string
	mechanism sasl.Mechanism // nil without SASL
	routes    routes
	topicList topicList
	learned   learnedLimits
	clusterID atomic.Pointer[string] // of the broker that answered first

	mu         sync.Mutex
	pools      map[string]*pool // by address
	advertised []string         // the brokers of the latest metadata
}

// New returns a client that has not yet connected to anything.
func New(settings Settings, clientID string) (*Client, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	return &Client{settings: settings, id: clientID, mechanism: settings.mechanism(), pools: map[string]*pool{}}, nil
}

// Close ends the connections, those in use as soon as their calls return.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pool := range c.pools {
		pool.close()
	}
}

func (c *Client) pool(address string) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools[address] == nil {
		c.pools[address] = &pool{address: address, client: c}
	}
	return c.pools[address]
}

func (c *Client) setAdvertised(brokers map[int32]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advertised = slices.Collect(maps.Values(brokers))
}

// AnyBroker returns the address of a broker for a request that all can answer:
// one that has not failed, or else the one whose failure is oldest. The choice
// among equals is random, so that a broker with a stale view is not asked forever.
func (c *Client) AnyBroker() string {
	c.mu.Lock()
	addresses := slices.Concat(c.advertised, c.settings.addresses())
	c.mu.Unlock()
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	return slices.MinFunc(addresses, func(a, b string) int { return c.pool(a).lastFailure().Compare(c.pool(b).lastFailure()) })
}
