package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
)

const (
	createTimeout = 15 * time.Second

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
	Replicas   int // 0: three, or one on each broker of a smaller cluster
	Compacted  bool
	Config     TopicConfig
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
		topics, err = c.describe(ctx, names)
		if err != nil {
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
	spec     TopicSpec
	replicas int
	limit    int       // index into sizeLimits
	created  time.Time // when the controller said that the topic exists
	refusal  error
}

// advance returns nil when each of topics exists or holds its refusal. Otherwise
// it asks for the missing ones, and fails so that they are described again.
func (w creation) advance(ctx context.Context, specs []TopicSpec, topics []Topic) error {
	var missing []*creationProgress
	var awaited error
	seen := map[string]bool{}
	for i, spec := range specs {
		if !errors.Is(topics[i].Err, ErrNoTopic) {
			continue
		}
		if w.progress[spec.Name] == nil {
			w.progress[spec.Name] = &creationProgress{spec: spec, replicas: cmp.Or(spec.Replicas, defaultReplicas)}
		}
		progress := w.progress[spec.Name]
		if progress.refusal != nil {
			topics[i].Err = progress.refusal
			continue
		}
		awaited = Routine(fmt.Errorf("topic %q has not appeared yet", spec.Name))
		if !seen[spec.Name] && time.Since(progress.created) > absenceGrace {
			missing = append(missing, progress)
		}
		seen[spec.Name] = true
	}
	return cmp.Or(w.create(ctx, missing), awaited)
}

func (w creation) create(ctx context.Context, missing []*creationProgress) error {
	if len(missing) == 0 {
		return nil
	}
	view, err := w.client.metadata(ctx, []string{})
	if err != nil {
		return err
	}
	whole := map[[2]int]bool{} // the numbers of replicas, as set and as refused, for which the cluster is simply too small
	for len(missing) > 0 {
		var topics []createtopics.RequestTopic
		for room := partitionsPerRequest; room > 0 && len(missing) > 0; missing = missing[1:] {
			room -= cmp.Or(missing[0].spec.Partitions, reckonedPartitions)
			topics = append(topics, missing[0].request())
		}
		results, err := w.client.createTopics(ctx, view, topics, false)
		if err != nil {
			return err
		}
		for _, result := range results {
			progress := w.progress[result.Name]
			asked := [2]int{progress.spec.Replicas, progress.replicas}
			if kafka.Error(result.ErrorCode) == kafka.InvalidReplicationFactor && !whole[asked] {
				if err := w.client.checkClusterIsWhole(ctx, progress.spec, progress.replicas); err != nil {
					return err
				}
				whole[asked] = true
			}
			err = cmp.Or(progress.record(result), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) createTopics(ctx context.Context, view clusterMetadata, topics []createtopics.RequestTopic, validateOnly bool) ([]createtopics.ResponseTopic, error) {
	request := &createtopics.Request{Topics: topics, TimeoutMs: int32(createTimeout.Milliseconds()), ValidateOnly: validateOnly}
	reply, err := Call[*createtopics.Response](ctx, c, cmp.Or(view.brokers[view.controller], c.AnyBroker()), request, createTimeout)
	if err != nil {
		return nil, err
	}
	if len(reply.Topics) != len(topics) {
		return nil, errMalformed
	}
	return reply.Topics, nil
}

// CheckConfig makes one attempt to learn whether the cluster would refuse a missing topic for its Config.
func (c *Client) CheckConfig(ctx context.Context, spec TopicSpec) (refusal, err error) {
	view, err := c.metadata(ctx, []string{})
	if err != nil {
		return nil, err
	}
	trial := creationProgress{spec: spec, replicas: cmp.Or(spec.Replicas, min(defaultReplicas, len(view.brokers))), limit: len(sizeLimits) - 1}
	results, err := c.createTopics(ctx, view, []createtopics.RequestTopic{trial.request()}, true)
	if err != nil || !refusesConfig(results[0].ErrorCode) {
		return nil, err
	}
	return Fault(results[0].ErrorCode, results[0].ErrorMessage), nil
}

func refusesConfig(code int16) bool {
	return slices.Contains([]kafka.Error{kafka.PolicyViolation, kafka.InvalidConfiguration, kafka.InvalidRequest}, kafka.Error(code))
}

func (p *creationProgress) request() createtopics.RequestTopic {
	config := TopicConfig{}
	if limit := sizeLimits[p.limit]; limit > 0 {
		config[maxBytesConfig] = strconv.Itoa(limit)
	}
	if p.spec.Compacted {
		config[cleanupConfig] = "compact"
	}
	maps.Copy(config, p.spec.Config)
	topic := createtopics.RequestTopic{
		Name:              p.spec.Name,
		NumPartitions:     int32(min(cmp.Or(p.spec.Partitions, -1), math.MaxInt32)),
		ReplicationFactor: int16(min(p.replicas, math.MaxInt16)),
	}
	for name, value := range config {
		topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: name, Value: value})
	}
	return topic
}

// record notes the controller's answer, and returns it if it is a passing fault.
func (p *creationProgress) record(result createtopics.ResponseTopic) error {
	fault := fmt.Errorf("create topic %q: %w", result.Name, Fault(result.ErrorCode, result.ErrorMessage))
	switch code := kafka.Error(result.ErrorCode); {
	case code == 0, code == kafka.TopicAlreadyExists:
		p.created = time.Now()
	case refusesConfig(result.ErrorCode) && p.limit+1 < len(sizeLimits):
		p.limit++
	case refusesConfig(result.ErrorCode):
		p.refusal = fmt.Errorf("%w; bring TAILRACE_TOPIC_CONFIG, TAILRACE_TOPIC_PARTITIONS and TAILRACE_TOPIC_REPLICAS "+
			"within the cluster's rules, or create it by hand", fault)
	case code == kafka.UnsupportedVersion:
		p.refusal = fmt.Errorf("%w; this cluster does not create topics on request, so create it by hand", fault)
	case code == kafka.TopicAuthorizationFailed, code == kafka.ClusterAuthorizationFailed:
		p.refusal = fmt.Errorf("%w, or create the topic by hand", Denied("Create", "topic", result.Name))
	case code == kafka.InvalidTopic && strings.Contains(result.ErrorMessage, "collides"):
		p.refusal = fmt.Errorf("%w; choose another with TAILRACE_TOPIC: %w", ErrCollides, fault)
	case code == kafka.InvalidTopic:
		p.refusal = fault
	case code == kafka.InvalidReplicationFactor && p.spec.Replicas == 0 && p.replicas > 1:
		p.replicas--
	case code == kafka.InvalidReplicationFactor:
		p.refusal = fmt.Errorf("%w; lower TAILRACE_TOPIC_REPLICAS or start more brokers", fault)
	case code == kafka.InvalidPartitionNumber:
		p.refusal = fmt.Errorf("%w; change TAILRACE_TOPIC_PARTITIONS", fault)
	default:
		return fault
	}
	return nil
}
