package broker

import (
	"context"
	"encoding/hex"
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// idRequest is Metadata in the first version that has topic ids. kafka-go's stops at 8.
type idRequest struct {
	_      struct{}  `kafka:"min=v10,max=v10,tag"`
	Topics []idTopic `kafka:"min=v10,max=v10"`

	Create, ClusterOperations, TopicOperations bool `kafka:"min=v10,max=v10"`
}

type idTopic struct {
	_         struct{} `kafka:"min=v10,max=v10,tag"`
	High, Low int64    `kafka:"min=v10,max=v10"` // of the id, which is zero when asking by name
	Name      string   `kafka:"min=v10,max=v10"`
}

const idVersion = 10

func init() { protocol.RegisterOverride(&idRequest{}, &metadata.Response{}, idVersion) }

func (*idRequest) ApiKey() protocol.ApiKey           { return protocol.Metadata }
func (*idRequest) TypeKey() protocol.OverrideTypeKey { return idVersion }

// TopicID returns what tells a topic from an earlier one of its name, whose offsets mean nothing in it.
func (c *Client) TopicID(ctx context.Context, topic string) (id string, err error) {
	err = Retry(ctx, func() error {
		reply, err := c.link(c.AnyBroker()).exchange(ctx, &idRequest{Topics: []idTopic{{Name: topic}}}, 0, nil)
		if err == nil {
			id, err = readTopicID(reply.body())
		}
		return stopIfTerminal(err)
	})
	if err != nil {
		return "", fmt.Errorf("read the id of topic %q: %w", topic, err)
	}
	return id, nil
}

func readTopicID(body []byte) (string, error) {
	w := wire{rest: body}
	skipText := func() { w.take(w.uvarint() - 1) }
	w.skipTags()
	w.take(4) // throttle
	for brokers := w.uvarint() - 1; brokers > 0 && !w.broken; brokers-- {
		w.take(4)
		skipText() // host
		w.take(4)
		skipText() // rack
		w.skipTags()
	}
	skipText() // cluster
	w.take(4)  // controller
	topics, code := w.uvarint()-1, int16(w.fixed(2))
	skipText()
	id := w.take(16)
	switch {
	case w.broken || topics != 1:
		return "", errMalformed
	case code == int16(kafka.UnknownTopicOrPartition):
		return "", ErrNoTopic
	}
	return hex.EncodeToString(id), Fault(code, "")
}
