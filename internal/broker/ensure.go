package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
)

const (
	defaultReplicas = 3
	createTimeout   = 15 * time.Second

	// A controller takes 10,000 partitions in one request. The broker's default
	// count is unknown here, so a topic that uses it is reckoned generously.
	partitionsPerRequest = 5000
	reckonedPartitions   = 50
)

// sizeLimits are the values of max.message.bytes to try, in turn, until a
// cluster's policy accepts one. The first stays under the 100 MB that brokers
// and librdkafka take by default; 0 leaves the cluster's own.
var sizeLimits = []int{LargestMessage, 8 << 20, 2 << 20, 0}

// LargestMessage is the max.message.bytes of a new topic, where the cluster allows it.
const LargestMessage = 95 << 20

// TopicSpec says how to create a topic that is missing.
type TopicSpec struct {
	Name       string
	Partitions int // 0: the broker's default
	Replicas   int // 0: three, or every broker where there are fewer
	Compacted  bool
	Config     map[string]string
}

// Ensure creates those of the topics that are missing, and describes all of
// them, in order. An existing topic is left as it is and needs no Create ACL.
func (c *Client) Ensure(ctx context.Context, specs ...TopicSpec) ([]Topic, error) {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	work := creation{client: c, progress: map[string]*creationProgress{}}
	var topics []Topic
	err := Retry(ctx, func() (err error) {
		if topics, err = c.describe(ctx, names); err != nil {
			return err
		}
		return work.advance(ctx, specs, topics)
	})
	if err != nil {
		return nil, fmt.Errorf("create topics: %w", err)
	}
	for i := range topics {
		topics[i].New = work.progress[topics[i].Name] != nil
	}
	return topics, nil
}

// A creation is the state of one Ensure between its attempts.
type creation struct {
	client   *Client
	progress map[string]*creationProgress // by topic
}

type creationProgress struct {
	limit   int       // index into sizeLimits
	created time.Time // when the controller said that the topic exists
	refusal error
}

// advance returns nil when each of topics exists or holds its refusal. Otherwise
// it asks for the missing ones, and fails so that they are described again.
func (w creation) advance(ctx context.Context, specs []TopicSpec, topics []Topic) error {
	var missing []TopicSpec
	var awaited error
	seen := map[string]bool{}
	for i, spec := range specs {
		if !errors.Is(topics[i].Err, ErrNoTopic) {
			continue
		}
		if w.progress[spec.Name] == nil {
			w.progress[spec.Name] = &creationProgress{}
		}
		progress := w.progress[spec.Name]
		if progress.refusal != nil {
			topics[i].Err = progress.refusal
			continue
		}
		awaited = Routine(fmt.Errorf("topic %q has not appeared yet", spec.Name))
		if !seen[spec.Name] && time.Since(progress.created) > absenceGrace {
			missing = append(missing, spec)
		}
		seen[spec.Name] = true
	}
	return cmp.Or(w.create(ctx, missing), awaited)
}

func (w creation) create(ctx context.Context, specs []TopicSpec) error {
	if len(specs) == 0 {
		return nil
	}
	view, err := w.client.layout(ctx, []string{})
	if err != nil {
		return err
	}
	controller := cmp.Or(view.brokers[view.controller], w.client.AnyBroker())
	for len(specs) > 0 {
		request := &createtopics.Request{TimeoutMs: int32(createTimeout.Milliseconds())}
		for room := partitionsPerRequest; room > 0 && len(specs) > 0; specs = specs[1:] {
			room -= cmp.Or(specs[0].Partitions, reckonedPartitions)
			request.Topics = append(request.Topics, specs[0].request(len(view.brokers), sizeLimits[w.progress[specs[0].Name].limit]))
		}
		reply, err := Call[*createtopics.Response](ctx, w.client, controller, request, createTimeout)
		if err != nil {
			return err
		}
		for _, result := range reply.Topics {
			err = cmp.Or(w.progress[result.Name].record(result), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s TopicSpec) request(brokers, sizeLimit int) createtopics.RequestTopic {
	config := map[string]string{}
	if sizeLimit > 0 {
		config[maxBytesConfig] = strconv.Itoa(sizeLimit)
	}
	if s.Compacted {
		config[cleanupConfig] = "compact"
	}
	maps.Copy(config, s.Config)
	topic := createtopics.RequestTopic{
		Name:              s.Name,
		NumPartitions:     int32(min(cmp.Or(s.Partitions, -1), math.MaxInt32)),
		ReplicationFactor: int16(min(cmp.Or(s.Replicas, min(defaultReplicas, brokers), -1), math.MaxInt16)),
	}
	for name, value := range config {
		topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: name, Value: value})
	}
	return topic
}

// record notes the controller's answer, and returns it if it is a passing fault.
func (p *creationProgress) record(result createtopics.ResponseTopic) error {
	fault := fmt.Errorf("create topic %q: %w", result.Name, Fault(result.ErrorCode, result.ErrorMessage))
	switch kafka.Error(result.ErrorCode) {
	case 0, kafka.TopicAlreadyExists:
		p.created = time.Now()
	case kafka.PolicyViolation, kafka.InvalidConfiguration, kafka.InvalidRequest:
		if p.limit++; p.limit == len(sizeLimits) {
			p.refusal = fmt.Errorf("%w; create it by hand within the cluster's rules", fault)
		}
	case kafka.TopicAuthorizationFailed, kafka.ClusterAuthorizationFailed:
		p.refusal = fmt.Errorf("%w, or create the topic by hand", Denied("Create", "topic", result.Name))
	case kafka.InvalidTopic:
		p.refusal = fault
		if strings.Contains(result.ErrorMessage, "collides") {
			p.refusal = fmt.Errorf("%w; choose another with TAILRACE_TOPIC: %w", ErrCollides, fault)
		}
	case kafka.InvalidReplicationFactor:
		p.refusal = fmt.Errorf("%w; lower TAILRACE_TOPIC_REPLICAS or start more brokers", fault)
	case kafka.InvalidPartitionNumber:
		p.refusal = fmt.Errorf("%w; change TAILRACE_TOPIC_PARTITIONS", fault)
	default:
		return fault
	}
	return nil
}
