package capture

import (
	"context"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

// owners keeps a connector out of other connectors' document topics, and its own document topics to itself.
type owners struct {
	topics      Topics
	checkpoints Checkpoints
	writer      *writer
	parker      *parker
	reading     *supervise.Activity
}

// claim is a collection and the topic that it has been given.
type claim struct {
	collection *collection
	topic      broker.Topic
}

func (o *owners) users(ctx context.Context, topics ...broker.Topic) (checkpoint.TopicUsers, error) {
	var names []string
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	defer o.reading.Passed()
	return o.checkpoints.TopicUsers(o.reading.Observe(ctx), names...)
}

// check returns a parkError if a collection may not write to a topic. own is the connector's state.
func (o *owners) check(ctx context.Context, c *collection, topic broker.Topic, own checkpoint.State, others checkpoint.TopicUsers) error {
	// A collection that has appeared in the stream may be a dropped one that was forgotten, and purges nothing.
	appeared := c.Record().Topic == "" && c.Task.Snapshot() == nil
	alone := c.traits.Folds && !topic.New && !own.Knows(topic.Name)
	if err := others.Check(c.Namespace, topic, alone); err != nil {
		return parkFor(checkpoint.BadTopic, err)
	}
	if !alone || appeared {
		return nil
	}
	return o.checkUnused(ctx, c, topic)
}

func (o *owners) checkUnused(ctx context.Context, c *collection, topic broker.Topic) error {
	defer o.reading.Passed()
	refusal, err := CheckUnused(o.reading.Observe(ctx), o.topics, c.Namespace, topic.Name)
	if refusal != nil {
		return parkFor(checkpoint.BadTopic, refusal)
	}
	return err
}

// CheckUnused refuses a collection a topic with keys that its purge would tombstone. Tombstones
// and aborted records do not count, since a dropped collection or a crash can leave those behind.
func CheckUnused(ctx context.Context, topics Topics, namespace change.Namespace, topic string) (refusal, err error) {
	const memory = 1 << 20
	marks, err := marksOf(ctx, topics, topic)
	for partition := range marks {
		search := topics.DeadKeys(topic, checkpoint.Purge{Marks: marks, Done: partition}, memory)
		for done := false; !done; {
			var live [][]byte
			live, done, err = search.Step(ctx)
			if err != nil {
				return nil, err
			}
			if len(live) > 0 {
				return checkpoint.NotEmpty(namespace, topic), nil
			}
		}
	}
	return nil, err
}

// confirm stores new claims, and then looks again. Of two connectors that claim a
// topic at once, at least the later sees the other, and gives way.
func (o *owners) confirm(ctx context.Context, claims []claim) error {
	if len(claims) == 0 {
		return nil
	}
	if err := o.writer.commit(); err != nil {
		return err
	}
	var topics []broker.Topic
	for _, claim := range claims {
		topics = append(topics, claim.topic)
	}
	others, err := o.users(ctx, topics...)
	if err != nil {
		return err
	}
	for _, claim := range claims {
		if refusal := others.Check(claim.collection.Namespace, claim.topic, false); refusal != nil {
			claim.collection.Disown(claim.topic.Name)
			if err := o.parker.parkOn(claim.collection, parkFor(checkpoint.BadTopic, refusal), checkpoint.Park{}); err != nil {
				return err
			}
		}
	}
	return nil
}
