package apply

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tailrace/internal/broker"
)

// A compacted topic forgets a tombstone, and leaves no gap to show for it, once
// delete.retention.ms have passed since the key's other records went. A reader
// misses no delete as long as it gets to each end of the log within that time.

// defaultDeleteRetention is Kafka's, which stands in for a setting that may not be read.
const defaultDeleteRetention = 24 * time.Hour

func (l *topicLog) readDeleteRetention(ctx context.Context, kafka *broker.Client) error {
	const policy, retention, decade = "cleanup.policy", "delete.retention.ms", 3650 * 24 * time.Hour
	configs, err := kafka.Configs(ctx, []string{l.name}, []string{policy, retention})
	if err != nil {
		return err
	}
	config := configs[l.name]
	l.configHidden = config[policy].Value == ""
	if strings.Contains(config[policy].Value, "compact") {
		milliseconds, _ := strconv.ParseInt(config[retention].Value, 10, 64)
		l.deleteRetention = time.Duration(min(max(milliseconds, 1), decade.Milliseconds())) * time.Millisecond
	}
	return nil
}

func (l topicLog) mayHaveLostTombstones(caughtUp time.Time) bool {
	return l.deleteRetention > 0 && time.Since(caughtUp) > l.deleteRetention
}

// checkTombstones lets a topic that may have forgotten deletes pass only if its collection starts afresh.
func (s *topicState) checkTombstones(topic topicLog, partitions []progress) error {
	behind := topic.hasMore(partitions)
	written := slices.ContainsFunc(partitions, func(p progress) bool { return len(p.Applied) > 0 })
	if behind && written && !topic.mayHaveLostTombstones(s.CaughtUp) {
		s.Expired = nil
		return nil
	}
	if behind && written {
		if s.Expired == nil {
			s.Expired = new(s.Audit)
		}
		assumed := ""
		if topic.configHidden {
			assumed = " for all that a Kafka user without DescribeConfigs on it can tell"
		}
		for _, c := range s.Collections {
			if c.Owned && c.kind() == plainKind && !c.NeedsDrop && !c.snapshotSince(*s.Expired) {
				return &parkError{reason: gap, message: fmt.Sprintf("topic %s was last applied to its end at %s, and its delete.retention.ms is %s%s, "+
					"so compaction may have removed deletes; `tailrace snapshot %s` at the source has the collection copied again; "+
					"raising that setting accepts the risk", topic.name, s.CaughtUp.UTC().Format(time.RFC3339), topic.deleteRetention, assumed, c.Source.ShellWord())}
			}
			c.truncate(c.Snapshot.Began)
		}
	}
	s.CaughtUp = topic.asOf
	s.Expired = nil
	return nil
}
