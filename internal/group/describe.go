package group

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/segmentio/kafka-go/protocol/describegroups"

	"tailrace/internal/broker"
)

// CheckName returns the *setting.Error with which the group would refuse a
// member, if it would. It does not join.
func CheckName(ctx context.Context, client *broker.Client, member Member) error {
	coordinator := client.GroupCoordinator(member.GroupID())
	reply, err := broker.Ask[*describegroups.Response](ctx, coordinator, &describegroups.Request{Groups: []string{member.GroupID()}}, 0)
	if err != nil {
		return err
	}
	var members []subscription
	for _, described := range reply.Groups {
		if err := coordinator.Fault(described.ErrorCode); err != nil {
			return err
		}
		for _, other := range described.Members {
			var subscribed subscription
			if json.Unmarshal(other.MemberMetadata, &subscribed) != nil {
				return errors.New("the group is rebalancing, or is not Tailrace's")
			}
			members = append(members, subscribed)
		}
	}
	if len(members) == 0 {
		return nil
	}
	// A subscription is from before the generation's assignment, so choose as the leader did.
	members = newestFirst(members)
	running, _ := choosePlan(members, knownPlans(members))
	if member.Inputs.disjoint(running.Inputs) {
		return nameTaken(conflict(running))
	}
	return nil
}
