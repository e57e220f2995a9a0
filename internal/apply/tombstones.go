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

// tombstoneLife returns 0 for a topic that is not compacted, or whose settings the user may not read.
func (s *session) tombstoneLife(ctx context.Context) (life time.Duration, err error) {
	const policy, retention, decade = "cleanup.policy", "delete.retention.ms", 3650 * 24 * time.Hour
	reply, err := broker.Call[*describeconfigs.Response](ctx, s.kafka, s.kafka.AnyBroker(), &describeconfigs.Request{Resources: []describeconfigs.RequestResource{
		{ResourceType: int8(kafka.ResourceTypeTopic), ResourceName: s.topic, ConfigNames: []string{policy, retention}}}}, 0)
	if err != nil {
		return 0, fmt.Errorf("read the settings of topic %s: %w", s.topic, err)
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

func (s *session) outlived(current time.Time) bool { return s.life > 0 && time.Since(current) > s.life }

// checkTombstones lets a topic that may have forgotten deletes pass only if its collection starts afresh.
func (s *session) checkTombstones(ctx context.Context) error {
	behind := slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.Offset < s.spans[l.partition].End })
	written := slices.ContainsFunc(s.lanes, func(l *lane) bool { return len(l.Marks) > 0 })
	if behind && written && !s.outlived(s.state.Current) {
		s.state.Expired = nil
		return nil
	}
	if behind && written {
		if s.state.Expired == nil {
			s.state.Expired = new(s.state.Audit)
		}
		for _, c := range s.state.Collections {
			if c.Open && !c.Doomed && !c.copiedSince(*s.state.Expired) {
				return s.park(ctx, &fault{reason: gap, message: fmt.Sprintf("topic %s was last applied to its end at %s, and its delete.retention.ms is %s, "+
					"so compaction may have removed deletes; `tailrace snapshot %s` at the source has the collection copied again; "+
					"raising that setting accepts the risk", s.topic, s.state.Current.UTC().Format(time.RFC3339), s.life, c.Source)})
			}
			c.restart(c.Copy.Began)
		}
	}
	s.state.Current, s.state.Expired = s.began, nil
	return nil
}
