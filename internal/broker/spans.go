package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
)

// Span is the offsets of a partition's log. End is past its last record, open
// transactions included.
type Span struct{ Start, End int64 }

// Spans returns the span of each partition of a topic.
func (c *Client) Spans(ctx context.Context, topic string) ([]Span, error) {
	return c.spansFrom(ctx, topic, kafka.FirstOffset)
}

// SpansSince is Spans without the records before each partition's first one of a time or later.
func (c *Client) SpansSince(ctx context.Context, topic string, since time.Time) ([]Span, error) {
	return c.spansFrom(ctx, topic, since.UnixMilli())
}

func (c *Client) spansFrom(ctx context.Context, topic string, first int64) ([]Span, error) {
	var spans []Span
	err := Retry(ctx, func() (err error) {
		spans, err = c.spans(ctx, topic, first)
		return stopIfTerminal(err)
	})
	if err != nil {
		return nil, fmt.Errorf("read the offsets of topic %q: %w", topic, err)
	}
	return spans, nil
}

func (c *Client) spans(ctx context.Context, topic string, first int64) ([]Span, error) {
	c.Reroute(topic) // the partition count must be fresh
	if _, err := c.Leader(ctx, topic, 0); err != nil {
		return nil, err
	}
	route := c.routes.latest(topic)
	led := map[string][]int32{}
	for partition := range max(len(route.leaders), 1) {
		leader, err := route.leader(topic, partition)
		if err != nil {
			return nil, err
		}
		led[leader] = append(led[leader], int32(partition))
	}
	spans := make([]Span, len(route.leaders))
	for leader, partitions := range led {
		starts, err := c.offsets(ctx, leader, topic, partitions, first)
		if err != nil {
			return nil, err
		}
		ends, err := c.offsets(ctx, leader, topic, partitions, kafka.LastOffset)
		if err != nil {
			return nil, err
		}
		for _, partition := range partitions {
			if starts[partition] < 0 { // no record is that late
				starts[partition] = ends[partition]
			}
			spans[partition] = Span{starts[partition], ends[partition]}
		}
	}
	return spans, nil
}

func (c *Client) offsets(ctx context.Context, leader, topic string, partitions []int32, which int64) (map[int32]int64, error) {
	asked := listoffsets.RequestTopic{Topic: topic}
	for _, partition := range partitions {
		asked.Partitions = append(asked.Partitions, listoffsets.RequestPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: which})
	}
	request := &listoffsets.Request{ReplicaID: -1, Topics: []listoffsets.RequestTopic{asked}}
	reply, err := Call[*listoffsets.Response](ctx, c, leader, request, 0)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, answered := range reply.Topics {
		for _, partition := range answered.Partitions {
			if err := Fault(partition.ErrorCode, ""); err != nil {
				return nil, err
			}
			offsets[partition.Partition] = partition.Offset
		}
	}
	if len(offsets) != len(partitions) {
		return nil, errMalformed
	}
	return offsets, nil
}
