//go:build e2e

package e2e

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// soakSync is what an episode does for apply's sake, beside the collections whose topics are checked.
type soakSync struct {
	moving     *harness.Writer // its topic adopts partitions
	partitions int
	archived   int // how many documents the archive has ever had
	indexed    bool
	views      int // how many times the view has been defined
}

func (s *soak) syncSettings() []string {
	return []string{"RULE_ARCHIVE_MATCH=" + s.NS("syncarchive"), "RULE_ARCHIVE_SKIP_OPERATIONS=delete,drop,rename",
		"RULE_MOVING_MATCH=" + s.NS("syncmoving"), "RULE_MOVING_TOPIC_PARTITIONS=3"}
}

// beginSync comes before the first run, which makes the topic that is to grow.
func (s *soak) beginSync() {
	s.sync = soakSync{moving: s.Writer("syncmoving"), partitions: 3}
	s.sync.moving.Insert(50)
}

// archive adds a document to a collection whose removals are skipped, and then removes what is there.
func (s *soak) archive() {
	s.sync.archived++
	s.mirror.put("syncarchive", bson.M{"_id": s.sync.archived})
	removal := soakPick(s, []string{`{"drop":"syncarchive"}`, `{"delete":"syncarchive","deletes":[{"q":{},"limit":0}]}`})
	s.note("archive a document, and then %s", removal)
	s.mirror.do("%s", removal)
}

// adoptPartition moves keys between two bursts of writes. The instance that adopts it may have crashed just before.
func (s *soak) adoptPartition(instance *soakInstance) {
	s.sync.moving.Mix(100)
	if s.dead != nil {
		return
	}
	s.sync.partitions++
	s.note("grow %s to %d partitions", s.sync.moving.Topic, s.sync.partitions)
	s.mirror.growTopic(s.sync.moving.Topic, s.sync.partitions)
	s.Set(fmt.Sprint("RULE_MOVING_TOPIC_PARTITIONS=", s.sync.partitions))
	s.crash(instance)
	s.start(instance)
	s.sync.moving.Mix(100)
}

// redefine makes or drops an index, and gives the view another pipeline.
func (s *soak) redefine() {
	s.note("redefine the index and the view")
	if s.sync.indexed {
		s.mirror.do(`{"dropIndexes":"syncmoving","index":"v"}`)
	} else {
		s.mirror.do(`{"createIndexes":"syncmoving","indexes":[{"key":{"v":1},"name":"v"}]}`)
	}
	s.sync.indexed = !s.sync.indexed
	verb := "collMod"
	if s.sync.views == 0 {
		verb = "create"
	}
	s.sync.views++
	s.mirror.do(`{%q:"syncview","viewOn":"syncmoving","pipeline":[{"$match":{"v":{"$gt":%d}}}]}`, verb, s.sync.views)
}

func (s *soak) checkSync() {
	applier := s.appliers[0].Bridge
	s.mirror.equal(applier, "syncmoving")
	if s.mirror.major() >= 6 { // which reports indexes and views as they change
		s.mirror.defined(applier, "syncmoving")
		s.mirror.defined(applier, "syncview")
	}
	applier.Until("the archive has every document", func() error {
		if got := len(s.mirror.contents(s.mirror.copy.Collection("syncarchive"))); got != s.sync.archived {
			return fmt.Errorf("it has %d of %d", got, s.sync.archived)
		}
		return nil
	})
}
