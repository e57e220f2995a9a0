package doctor

import (
	"context"
	"slices"

	"github.com/segmentio/kafka-go/protocol/metadata"

	"tailrace/internal/group"
	"tailrace/internal/setting"
)

// checkName looks for another connector in the group of this one's name.
func (e *checker) checkName(ctx context.Context, c cluster) findings {
	const free = "no other connector runs under it"
	// Asking for a coordinator would make Kafka create its topic, which an ACL can also hide.
	state, _ := e.stored()
	if len(state.Workers) == 0 && !slices.ContainsFunc(c.Topics, func(t metadata.ResponseTopic) bool { return t.Name == "__consumer_offsets" }) {
		return ok(free)
	}
	err := group.CheckName(ctx, e.kafka, group.Member{Name: e.settings.Name, Inputs: group.InputsOf(e.settings.Selector())})
	switch {
	case setting.IsError(err):
		return found(Fault, err.Error(), "")
	case err != nil:
		return unchecked(explained(ctx, err))
	}
	return ok(free)
}
