package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"

	"tailrace/internal/setting"
)

// oldestVersions has each request that the bridge needs, with the first version that can do what it needs.
var oldestVersions = map[protocol.ApiKey]int16{
	protocol.Produce: 7, protocol.Fetch: 10, protocol.ListOffsets: 1, protocol.Metadata: 4, protocol.FindCoordinator: 1,
	protocol.InitProducerId: 3, protocol.AddPartitionsToTxn: 0, protocol.EndTxn: 0, protocol.CreateTopics: 4, protocol.DescribeConfigs: 0,
	protocol.JoinGroup: 1, protocol.SyncGroup: 0, protocol.Heartbeat: 0, protocol.LeaveGroup: 0,
}

// newestVersions holds back the requests whose later versions kafka-go gets
// wrong (it swaps two fields of the Heartbeat and LeaveGroup replies, so that
// errors read as success) or which this package decodes itself.
var newestVersions = map[protocol.ApiKey]int16{
	protocol.Fetch:      10,
	protocol.JoinGroup:  5,
	protocol.SyncGroup:  3,
	protocol.Heartbeat:  0,
	protocol.LeaveGroup: 0,
}

// ErrUnsupported marks a cluster that cannot run the bridge. It comes inside a *setting.Error.
var ErrUnsupported = errors.New("this Kafka cluster is not supported")

// versions is what a broker offers.
type versions map[protocol.ApiKey]apiversions.ApiKeyResponse

func newVersions(reply *apiversions.Response) versions {
	offered := versions{}
	for _, offer := range reply.ApiKeys {
		offered[protocol.ApiKey(offer.ApiKey)] = offer
	}
	return offered
}

func (v versions) has(key protocol.ApiKey) bool {
	_, offered := v[key]
	return offered
}

// choose returns the version in which to send a request.
func (v versions) choose(request protocol.Message) int16 {
	if _, ours := request.(*metadataWithIDs); ours {
		return topicIDVersion
	}
	key := request.ApiKey()
	return max(key.MinVersion(), min(v[key].MaxVersion, newestVersion(key)))
}

func newestVersion(key protocol.ApiKey) int16 {
	if newest, capped := newestVersions[key]; capped {
		return newest
	}
	return key.MaxVersion()
}

func (v versions) checkTransactions() error {
	for _, key := range []protocol.ApiKey{protocol.InitProducerId, protocol.AddPartitionsToTxn, protocol.EndTxn} {
		if !v.has(key) {
			return noTransactions(fmt.Errorf("a broker lacks %s", key))
		}
	}
	return nil
}

func (v versions) checkRanges() error {
	var tooOld, tooNew []string
	for _, key := range slices.Sorted(maps.Keys(oldestVersions)) {
		if !v.has(key) || v[key].MaxVersion < oldestVersions[key] {
			tooOld = append(tooOld, key.String())
		} else if v[key].MinVersion > newestVersion(key) {
			tooNew = append(tooNew, key.String())
		}
	}
	switch {
	case tooOld != nil:
		return unsupported(fmt.Errorf("a broker lacks %s, or has too old a version; use Apache Kafka 3.0 or later, or a service that has its requests", strings.Join(tooOld, ", ")))
	case tooNew != nil:
		return unsupported(fmt.Errorf("a broker has dropped the versions of %s that this release sends; upgrade Tailrace", strings.Join(tooNew, ", ")))
	}
	return nil
}

// CheckCluster is CheckBroker for any broker, and waits for one to answer.
func (c *Client) CheckCluster(ctx context.Context, transactionalID string) error {
	return Retry(ctx, func() error { return stopIfTerminal(c.CheckBroker(ctx, c.AnyBroker(), transactionalID)) })
}

// CheckBroker makes one attempt to learn whether a broker has transactions and
// every other request that the bridge makes. If not, its error is ErrUnsupported.
// It changes nothing in the cluster.
func (c *Client) CheckBroker(ctx context.Context, address, transactionalID string) error {
	var offered versions
	if err := c.pool(address).use(ctx, func(conn *connection) error { offered = conn.versions; return nil }); err != nil {
		return err
	}
	if err := offered.checkTransactions(); err != nil {
		return err
	}
	// Some services list the requests on every tier, and refuse to name a coordinator. Apache Kafka,
	// which lists WriteTxnMarkers, is not asked, because it would create its transaction log.
	if !offered.has(protocol.WriteTxnMarkers) {
		request := &findcoordinator.Request{Key: transactionalID, KeyType: int8(kafka.CoordinatorKeyTypeTransaction)}
		reply, err := Call[*findcoordinator.Response](ctx, c, address, request, 0)
		if err != nil {
			return err
		}
		if refusal := Fault(reply.ErrorCode, reply.ErrorMessage); deniesTransactions(refusal) || errors.Is(refusal, kafka.InvalidRequest) {
			return noTransactions(refusal)
		}
	}
	return offered.checkRanges()
}

// deniesTransactions reports whether a coordinator's answer means that the cluster has none.
func deniesTransactions(err error) bool {
	return errors.Is(err, kafka.UnsupportedVersion) || errors.Is(err, kafka.UnsupportedForMessageFormat)
}

func noTransactions(evidence error) error {
	return unsupported(fmt.Errorf("it has no transactions (%w), which both delivery modes need for their checkpoints; "+
		"Event Hubs below Premium and Confluent's Freight clusters have none, and Redpanda needs enable_transactions", evidence))
}

func unsupported(why error) error {
	return setting.Invalid("KAFKA_BROKERS", fmt.Errorf("%w: %w", ErrUnsupported, why))
}
