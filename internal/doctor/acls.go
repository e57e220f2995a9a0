package doctor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/endtxn"
	"github.com/segmentio/kafka-go/protocol/heartbeat"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/group"
	"tailrace/internal/source"
)

// operation is one that an ACL allows.
type operation struct {
	name string
	code kafka.ACLOperationType
	// needed reports whether the bridge does it to a topic.
	needed func(t topic, checkpoints bool) bool
}

var operations = []operation{
	{"Write", kafka.ACLOperationTypeWrite, func(topic, bool) bool { return true }},
	{"Read", kafka.ACLOperationTypeRead, func(t topic, checkpoints bool) bool { return checkpoints || t.folds() }},
	{"DescribeConfigs", kafka.ACLOperationTypeDescribeConfigs, func(_ topic, checkpoints bool) bool { return checkpoints }},
	{"Create", kafka.ACLOperationTypeCreate, func(t topic, _ bool) bool { return t.missing() }},
}

// notListed is the set of allowed operations from a broker that does not list them.
const notListed = math.MinInt32

func (o operation) among(allowed int32) bool { return allowed&(1<<o.code) != 0 }

func (e *checker) checkACLs(ctx context.Context, c cluster, topics []topic) (all findings) {
	told := func(t topic) bool {
		return errors.Is(t.Err, broker.ErrDenied) || t.layout.TopicAuthorizedOperations != notListed
	}
	for _, o := range operations {
		if o.code == kafka.ACLOperationTypeCreate && o.among(c.ClusterAuthorizedOperations) {
			continue
		}
		denied := topicsWhere(topics, func(t topic) bool {
			return told(t) && o.needed(t, t.Name == e.settings.CheckpointTopic) && !o.among(t.layout.TopicAuthorizedOperations)
		})
		all.about(denied, Fault, "this user lacks "+o.name+" on the topic %s", func(string) string {
			return c.allow(o.name, "--topic "+strings.Join(denied[:min(len(denied), 5)], " --topic "))
		})
	}
	all.about(topicsWhere(topics, func(t topic) bool { return !told(t) }), Unchecked, "the broker does not say what this user may do with %s", always(""))
	all.about(e.inventory().where(func(name change.Namespace, _ source.Info) bool { return e.settings.For(name).Format.Traits().Routed }),
		Unchecked, "the documents of %s name their own topics", always("allow Write and Create on the prefix of TAILRACE_TOPIC or TAILRACE_OUTBOX_TOPIC"))
	all = append(all, e.checkGroupACL(ctx, c)...)
	all = append(all, e.checkTransactionACL(ctx, c)...)
	return all.or("this user may use the topics, the group and the transactional ids")
}

func (c cluster) allow(operation, resource string) string {
	return fmt.Sprintf("kafka-acls.sh --bootstrap-server %s --add --allow-principal User:USER --operation %s %s", c.seed, operation, resource)
}

// checkGroupACL sends the heartbeat of no member. Any broker checks the ACL first, and then refuses it.
func (e *checker) checkGroupACL(ctx context.Context, c cluster) findings {
	id := group.Member{Name: e.settings.Name}.GroupID()
	reply, err := broker.Call[*heartbeat.Response](ctx, e.kafka, c.seed, &heartbeat.Request{GroupID: id, GenerationID: -1, MemberID: "doctor"}, 0)
	switch {
	case err != nil:
		return unchecked(explained(ctx, err))
	case kafka.Error(reply.ErrorCode) == kafka.GroupAuthorizationFailed:
		return found(Fault, "this user lacks Read on the group "+id, c.allow("Read", "--group "+id))
	}
	return nil
}

// checkTransactionACL likewise aborts the transaction of no producer, under an id that the bridge never uses.
func (e *checker) checkTransactionACL(ctx context.Context, c cluster) findings {
	prefix := e.settings.TransactionalID("")
	reply, err := broker.Call[*endtxn.Response](ctx, e.kafka, c.seed, &endtxn.Request{TransactionalID: prefix + "doctor", ProducerID: -1, ProducerEpoch: -1}, 0)
	switch {
	case err != nil:
		return unchecked(explained(ctx, err))
	case kafka.Error(reply.ErrorCode) == kafka.TransactionalIDAuthorizationFailed:
		return found(Fault, "this user lacks Write on the transactional ids that start with "+prefix,
			c.allow("Write", "--transactional-id "+prefix+" --resource-pattern-type prefixed"))
	}
	return nil
}
