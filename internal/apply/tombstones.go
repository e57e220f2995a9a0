package apply

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"

	"tailrace/internal/broker"
)

// A compacted topic forgets a tombstone, and leaves no gap to show for it, once
// delete.retention.ms have passed since the key's other records went. A reader
// misses no delete as long as it gets to each end of the log within that time.

// deleteRetention returns 0 for a topic that is not compacted, or whose settings the user may not read.
func deleteRetention(ctx context.Context, client *broker.Client, topic string) (time.Duration, error) {
	const policy, retention, decade = "cleanup.policy", "delete.retention.ms", 3650 * 24 * time.Hour
	reply, err := broker.Call[*describeconfigs.Response](ctx, client, client.AnyBroker(), &describeconfigs.Request{Resources: []describeconfigs.RequestResource{
		{ResourceType: int8(kafka.ResourceTypeTopic), ResourceName: topic, ConfigNames: []string{policy, retention}}}}, 0)
	if err != nil {
		return 0, fmt.Errorf("read the settings of topic %s: %w", topic, err)
	}
	values := map[string]string{}
	for _, resource := range reply.Resources {
		for _, entry := range resource.ConfigEntries {
			values[entry.ConfigName] = entry.ConfigValue
		}
	}
	if !strings.Contains(values[policy], "compact") {
		return 0, nil
	}
	milliseconds, _ := strconv.ParseInt(values[retention], 10, 64)
	return time.Duration(min(max(milliseconds, 1), decade.Milliseconds())) * time.Millisecond, nil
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
		for _, c := range s.Collections {
			if c.Owned && c.kind() == plainKind && !c.NeedsDrop && !c.snapshotSince(*s.Expired) {
				return &parkError{reason: gap, message: fmt.Sprintf("topic %s was last applied to its end at %s, and its delete.retention.ms is %s, "+
					"so compaction may have removed deletes; `tailrace snapshot %s` at the source has the collection copied again; "+
					"raising that setting accepts the risk", topic.name, s.CaughtUp.UTC().Format(time.RFC3339), topic.deleteRetention, c.Source)}
			}
			c.truncate(c.Snapshot.Began)
		}
	}
	s.CaughtUp = topic.asOf
	s.Expired = nil
	return nil
}
