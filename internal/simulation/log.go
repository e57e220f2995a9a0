package simulation

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/reconcile"
)

// cluster is Kafka: topics, transactional ids and the checkpoint topic's latest records.
type cluster struct {
	topics    map[string]*topic
	created   int            // how many topics have been
	limit     int            // the max.message.bytes of a new topic
	epochs    map[string]int // by transactional id
	state     checkpoint.State
	registry  schemaRegistry
	downUntil time.Time
	throttle  time.Duration // what each set of records is asked to wait afterwards
	aborts    bool          // some transactions time out, or end with an unknown outcome
}

type topic struct {
	id         string
	created    time.Time
	partitions []*partition
	maxBytes   int
	refusing   bool // as when an ACL is taken away
}

type partition struct {
	records []Record
	epochs  map[string]int // the newest that it has seen of each transactional id
}

// Record is one in a topic.
type Record struct {
	Key      string
	Value    []byte // nil for a tombstone
	Op       change.Op
	Position change.Position
	Headers  map[string]string

	transaction *transaction // nil in a plain batch
}

type transaction struct{ committed bool }

func (r Record) visible() bool { return r.transaction == nil || r.transaction.committed }

// usualLimit is the max.message.bytes that a padded document exceeds.
const usualLimit = 2000

func newCluster() *cluster {
	return &cluster{topics: map[string]*topic{}, epochs: map[string]int{}, state: checkpoint.NewState(), limit: usualLimit}
}

func (c *cluster) create(name string, partitions int) {
	c.created++
	c.topics[name] = &topic{id: strconv.Itoa(c.created), maxBytes: c.limit, created: time.Now()}
	c.topics[name].grow(partitions)
}

func (t *topic) grow(partitions int) {
	for len(t.partitions) < partitions {
		t.partitions = append(t.partitions, &partition{epochs: map[string]int{}})
	}
}

// takeEpoch takes over a transactional id. Its open transaction can then never commit.
func (c *cluster) takeEpoch(id string) int {
	c.epochs[id]++
	return c.epochs[id]
}

// fence shows an id's epoch to every partition of some topics.
func (c *cluster) fence(id string, topics map[string]int) {
	for name := range topics {
		if t := c.topics[name]; t != nil {
			for _, p := range t.partitions {
				p.epochs[id] = c.epochs[id]
			}
		}
	}
}

// deadKeys returns those of a partition that reconcile.Purge would.
func (p *partition) deadKeys(mark int64, only [][]byte) (dead [][]byte) {
	isDead := map[string]bool{}
	var duplicates reconcile.Duplicates
	for offset, record := range p.records {
		if record.visible() {
			removes := duplicates.Removes([]byte(record.Headers[format.HeaderNamespace]), []byte(record.Position), record.Value == nil)
			isDead[record.Key] = !removes && (int64(offset) < mark || record.Value == nil)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(isDead)) {
		if isDead[key] && (only == nil || slices.ContainsFunc(only, func(asked []byte) bool { return string(asked) == key })) {
			dead = append(dead, []byte(key))
		}
	}
	return dead
}
