package doctor

import (
	"context"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/capture"
	"tailrace/connector/plan"
)

// checkOwners finds the topics that the bridge will be refused because they are another writer's.
func (e *checker) checkOwners(ctx context.Context, _ cluster, topics []topic) (all findings) {
	own, err := e.stored()
	if err != nil {
		return unchecked(err)
	}
	exists := func(t topic) bool { return t.profile != nil && t.Err == nil }
	output := connector.Kafka(e.kafka, connector.NewCheckpoints(e.settings, e.kafka))
	var others checkpoint.TopicUsers
	if !topics[0].missing() {
		others, err = output.TopicUsers(ctx, topicsWhere(topics, exists)...)
	}
	if err != nil {
		return unchecked(explained(ctx, err))
	}
	for _, t := range topics {
		if !exists(t) {
			continue
		}
		alone := t.folds() && !own.Knows(t.Name)
		refusal := others.Check(t.namespace, t.Topic, alone)
		if refusal == nil && alone && t.profile.Snapshot != plan.SnapshotNever {
			refusal, err = capture.CheckUnused(ctx, output, t.namespace, t.Name)
			if err != nil {
				return unchecked(explained(ctx, err))
			}
		}
		if refusal != nil {
			all = append(all, found(Fault, refusal.Error(), "")...)
		}
	}
	return all.or("no document topic has another writer")
}
