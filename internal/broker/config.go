package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/incrementalalterconfigs"
)

// setOnTopic is the source of a value that overrides the broker's.
const setOnTopic = 1

var configName = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)

// TopicConfig is values for Kafka's topic settings, by name.
type TopicConfig map[string]string

// UnmarshalText reads name=value pairs between commas or line breaks. A value
// may be a list, with or without the brackets that kafka-configs.sh wants. Of
// two values for one name the later counts, which is how a rule overrides one.
func (c *TopicConfig) UnmarshalText(text []byte) error {
	config := TopicConfig{}
	var last string
	for item := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' || r == '\n' }) {
		name, value, isPair := strings.Cut(item, "=")
		name = strings.Trim(name, " \t\r]")
		value = strings.Trim(value, " \t\r[]")
		switch {
		case !isPair && name == "":
		case !isPair && takesList(last):
			config[last] += "," + name
		case !configName.MatchString(strings.ToLower(name)) || value == "" || strings.ContainsAny(value, "= "):
			return fmt.Errorf("%q is not name=value; put commas between settings, as in retention.ms=86400000,min.insync.replicas=2", strings.TrimSpace(item))
		default:
			last = strings.ToLower(name)
			config[last] = value
		}
	}
	for _, name := range []string{cleanupConfig, "compression.type"} { // Kafka takes their words in lower case only
		if value := config[name]; value != "" {
			config[name] = strings.ToLower(value)
		}
	}
	*c = config
	return nil
}

func takesList(name string) bool {
	return name == cleanupConfig || strings.HasSuffix(name, ".throttled.replicas")
}

// String returns the settings as kafka-configs.sh takes them.
func (c TopicConfig) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if strings.Contains(c[name], ",") {
			pairs = append(pairs, name+"=["+c[name]+"]")
		} else {
			pairs = append(pairs, name+"="+c[name])
		}
	}
	return strings.Join(pairs, ",")
}

// Durability returns the settings that say when a write is safe, which suit a topic of any kind.
func (c TopicConfig) Durability() TopicConfig {
	kept := maps.Clone(c)
	maps.DeleteFunc(kept, func(name, _ string) bool {
		return name != "min.insync.replicas" && name != "unclean.leader.election.enable"
	})
	return kept
}

// ConfigValue is the value that a topic has for one setting.
type ConfigValue struct {
	Value    string
	Explicit bool // it is set on the topic, and is not the broker's default
}

// Configs returns some settings of existing topics, by topic and name. Those that may not be read are missing.
func (c *Client) Configs(ctx context.Context, topics, names []string) (configs map[string]map[string]ConfigValue, err error) {
	if err := Retry(ctx, func() (err error) { configs, err = c.configs(ctx, topics, names); return err }); err != nil {
		return nil, fmt.Errorf("read the settings of topics: %w", err)
	}
	return configs, nil
}

func (c *Client) configs(ctx context.Context, topics, names []string) (map[string]map[string]ConfigValue, error) {
	configs := map[string]map[string]ConfigValue{}
	request := &describeconfigs.Request{}
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		request.Resources = append(request.Resources, describeconfigs.RequestResource{
			ResourceType: int8(kafka.ResourceTypeTopic), ResourceName: topic, ConfigNames: names,
		})
	}
	if len(request.Resources) == 0 {
		return configs, nil
	}
	reply, err := Call[*describeconfigs.Response](ctx, c, c.AnyBroker(), request, 0)
	if err != nil {
		return nil, err
	}
	for _, resource := range reply.Resources {
		if kafka.Error(resource.ErrorCode) == kafka.UnknownTopicOrPartition { // this broker lags behind the one that listed it
			return nil, fmt.Errorf("topic %q: %w", resource.ResourceName, Fault(resource.ErrorCode, ""))
		}
		values := map[string]ConfigValue{}
		for _, entry := range resource.ConfigEntries {
			values[entry.ConfigName] = ConfigValue{entry.ConfigValue, entry.ConfigSource == setOnTopic}
		}
		configs[resource.ResourceName] = values
	}
	return configs, nil
}

// AlterConfig makes one attempt to change some settings of a topic, or with
// validateOnly to learn whether the cluster would allow that.
func (c *Client) AlterConfig(ctx context.Context, topic string, config TopicConfig, validateOnly bool) error {
	resource := incrementalalterconfigs.RequestResource{ResourceType: int8(kafka.ResourceTypeTopic), ResourceName: topic}
	for name, value := range config {
		resource.Configs = append(resource.Configs, incrementalalterconfigs.RequestConfig{Name: name, Value: value})
	}
	request := &incrementalalterconfigs.Request{Resources: []incrementalalterconfigs.RequestResource{resource}, ValidateOnly: validateOnly}
	refusal := errors.New("the cluster has no request that changes a topic's settings")
	err := c.pool(c.AnyBroker()).use(ctx, func(conn *connection) error {
		if !conn.versions.has(protocol.IncrementalAlterConfigs) {
			return nil
		}
		reply, err := ask[*incrementalalterconfigs.Response](ctx, conn, request, 0)
		if err != nil || len(reply.Responses) == 0 {
			return cmp.Or(err, errMalformed)
		}
		refusal = Fault(reply.Responses[0].ErrorCode, reply.Responses[0].ErrorMessage)
		return nil
	})
	if errors.Is(refusal, kafka.TopicAuthorizationFailed) {
		return Denied("AlterConfigs", "topic", topic)
	}
	return cmp.Or(err, refusal)
}
