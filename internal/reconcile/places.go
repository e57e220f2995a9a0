package reconcile

import (
	"maps"
	"slices"

	"tailrace/sink"
)

// stride is more partitions than a topic has.
const stride = 1 << 16

// places numbers the partitions of a collection's topics, so that one fold serves all.
// Those of the first topic keep their own numbers.
type places struct {
	topics []placedTopic
	byName map[string]int
}

type placedTopic struct {
	name string
	used int     // the partitions that keys are spread over; 0 if the checkpoint does not have the topic
	ends []int64 // of its partitions, as the pass began
}

func newPlaces(used map[string]int) *places {
	p := &places{byName: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		index := p.index(name)
		p.topics[index].used = used[name]
	}
	return p
}

func (p *places) index(topic string) int {
	index, known := p.byName[topic]
	if !known {
		index = len(p.topics)
		p.byName[topic] = index
		p.topics = append(p.topics, placedTopic{name: topic})
	}
	return index
}

// ofKey returns where a key belongs in a topic.
func (p *places) ofKey(topic string, key []byte) int {
	index := p.index(topic)
	return p.ofPartition(index, sink.Partition(key, max(p.topics[index].used, 1)))
}

// ofPartition takes a topic that is newer than the checkpoint for one partition.
func (p *places) ofPartition(index, partition int) int {
	if p.topics[index].used == 0 {
		partition = 0
	}
	return index*stride + partition
}
