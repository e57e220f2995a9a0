package broker

import (
	"context"
	"encoding/hex"
	"net"
	"strconv"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// clusterMetadata is one broker's view of the cluster at one time.
type clusterMetadata struct {
	clusterID  string
	brokers    map[int32]string // the addresses of the live ones, by id
	controller int32
	topics     map[string]topicMetadata
}

type topicMetadata struct {
	metadata.ResponseTopic
	id string // "" from a broker that has no topic ids
}

// metadata makes one attempt to read the metadata of some topics, or of all if
// names is nil. It creates none.
func (c *Client) metadata(ctx context.Context, names []string) (view clusterMetadata, err error) {
	err = c.pool(c.AnyBroker()).use(ctx, func(conn *connection) (err error) {
		view, err = conn.metadata(ctx, names)
		return err
	})
	if err != nil {
		return view, err
	}
	c.setAdvertised(view.brokers)
	if names != nil {
		c.routes.learn(view)
	}
	return view, nil
}

func (c *connection) metadata(ctx context.Context, names []string) (view clusterMetadata, err error) {
	if c.versions[protocol.Metadata].MaxVersion >= topicIDVersion {
		err = c.roundTrip(ctx, []protocol.Message{newMetadataWithIDs(names)}, 0, nil, func(r response) (err error) {
			view, err = parseMetadata(r.body())
			return err
		})
		return view, err
	}
	reply, err := ask[*metadata.Response](ctx, c, &metadata.Request{TopicNames: names}, 0)
	if err != nil {
		return view, err
	}
	view = clusterMetadata{reply.ClusterID, map[int32]string{}, reply.ControllerID, map[string]topicMetadata{}}
	for _, broker := range reply.Brokers {
		view.brokers[broker.NodeID] = joinAddress(broker.Host, broker.Port)
	}
	for _, topic := range reply.Topics {
		view.topics[topic.Name] = topicMetadata{ResponseTopic: topic}
	}
	return view, nil
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// topicIDVersion is the first version of Metadata that has topic ids. kafka-go's stops at 8.
const topicIDVersion = 10

type metadataWithIDs struct {
	_      struct{}         `kafka:"min=v10,max=v10,tag"`
	Topics []requestedTopic `kafka:"min=v10,max=v10,nullable"`

	Create, ClusterOperations, TopicOperations bool `kafka:"min=v10,max=v10"`
}

type requestedTopic struct {
	_         struct{} `kafka:"min=v10,max=v10,tag"`
	High, Low int64    `kafka:"min=v10,max=v10"` // of the id, which is zero when asking by name
	Name      string   `kafka:"min=v10,max=v10"`
}

func init() { protocol.RegisterOverride(&metadataWithIDs{}, &metadata.Response{}, topicIDVersion) }

func (*metadataWithIDs) ApiKey() protocol.ApiKey           { return protocol.Metadata }
func (*metadataWithIDs) TypeKey() protocol.OverrideTypeKey { return topicIDVersion }

func newMetadataWithIDs(names []string) *metadataWithIDs {
	if names == nil {
		return &metadataWithIDs{}
	}
	topics := make([]requestedTopic, len(names))
	for i, name := range names {
		topics[i].Name = name
	}
	return &metadataWithIDs{Topics: topics}
}

// parseMetadata reads a reply of version 10.
func parseMetadata(body []byte) (clusterMetadata, error) {
	view := clusterMetadata{brokers: map[int32]string{}, topics: map[string]topicMetadata{}}
	w := &wire{rest: body}
	w.skipTags()
	w.take(4) // throttle time
	for range w.compactArray {
		id := w.int32()
		view.brokers[id] = joinAddress(w.compactString(), w.int32())
		w.compactString() // rack
		w.skipTags()
	}
	view.clusterID = w.compactString()
	view.controller = w.int32()
	for range w.compactArray {
		topic := parseTopicMetadata(w)
		view.topics[topic.Name] = topic
	}
	if w.broken {
		return view, errMalformed
	}
	return view, nil
}

func parseTopicMetadata(w *wire) (topic topicMetadata) {
	topic.ErrorCode = int16(w.fixed(2))
	topic.Name = w.compactString()
	if id := w.take(16); !w.broken && [16]byte(id) != [16]byte{} {
		topic.id = hex.EncodeToString(id)
	}
	topic.IsInternal = w.fixed(1) != 0
	for range w.compactArray {
		partition := metadata.ResponsePartition{ErrorCode: int16(w.fixed(2)), PartitionIndex: w.int32(), LeaderID: w.int32(), LeaderEpoch: w.int32()}
		for _, nodes := range []*[]int32{&partition.ReplicaNodes, &partition.IsrNodes, &partition.OfflineReplicas} {
			for range w.compactArray {
				*nodes = append(*nodes, w.int32())
			}
		}
		w.skipTags()
		topic.Partitions = append(topic.Partitions, partition)
	}
	w.take(4) // authorized operations
	w.skipTags()
	return topic
}

// replicas returns the replication factor, or 0 for a topic that is missing or hidden.
func (t topicMetadata) replicas() int {
	if len(t.Partitions) == 0 {
		return 0
	}
	return len(t.Partitions[0].ReplicaNodes)
}
