package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"tailrace/internal/broker"
)

// A topicList is what Kafka had at one time.
type topicList struct {
	partitions map[string]int // of every topic
	names      []string       // of those to apply; some are named only by the settings or the audit topic so far
}

// topicFinder keeps the list of topics up to date. It is safe for concurrent use.
type topicFinder struct {
	kafka    *broker.Client
	audit    *auditLog
	settings Settings
	wanted   func(topic string) bool

	latest atomic.Pointer[topicList]
}

func (f *topicFinder) list() topicList {
	if latest := f.latest.Load(); latest != nil {
		return *latest
	}
	return topicList{}
}

func (f *topicFinder) refresh(ctx context.Context) error {
	partitions, err := f.kafka.PartitionCounts(ctx)
	if err != nil {
		return err
	}
	audited := partitions[f.audit.topic] > 0
	if err := f.audit.refresh(ctx, audited); err != nil {
		return err
	}
	if !audited && f.audit.topic != "" && f.settings.AuditTopic != "" {
		return fmt.Errorf("topic %s does not exist: start `tailrace run` at the source, or correct TAILRACE_APPLY_AUDIT_TOPIC", f.audit.topic)
	}
	names := slices.Concat(f.settings.Topics.names(), f.audit.topics(), slices.Collect(maps.Keys(partitions)))
	names = slices.DeleteFunc(names, func(topic string) bool { return !f.wanted(topic) })
	slices.Sort(names)
	f.latest.Store(&topicList{partitions, slices.Compact(names)})
	return nil
}
