// Package preview is the connector's output that shows records in place of
// publishing them. It needs no Kafka, and keeps its checkpoints in memory.
package preview

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/capture"
	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
	"tailrace/internal/registry"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

// Record is one that would be published. It is valid during the call that shows it.
type Record struct {
	Topic      string
	Key, Value []byte
	Headers    []broker.Header
}

// Run shows, one at a time, the records that a first run would publish to its
// data topics, until ctx ends or nothing is left to do.
func Run(ctx context.Context, settings plan.Settings, source func(comment string) connector.Source, log *slog.Logger, show func(Record)) error {
	settings.AuditTopic = "off"
	return connector.New(settings, source, &output{show: show, Memory: connector.NewMemory()}, log).Run(ctx)
}

// output has topics that are empty, have one partition and take records of any size.
type output struct {
	*connector.Memory
	showing sync.Mutex
	show    func(Record)
}

func (*output) DryRun() bool { return true }

// SchemaID registers nothing. It is 0 for a schema that the registry does not have, or is slow to find.
func (*output) SchemaID(ctx context.Context, settings registry.Settings, subject string, schema registry.Schema) (uint32, error) {
	ctx, cancel := context.WithTimeout(ctx, supervise.Grace*3/4)
	defer cancel()
	id, _ := settings.Lookup(ctx, subject, schema)
	return id, nil
}

func (*output) Ensure(_ context.Context, specs ...broker.TopicSpec) (topics []broker.Topic, err error) {
	for _, spec := range specs {
		topics = append(topics, broker.Topic{Name: spec.Name, Partitions: 1, MaxBytes: math.MaxInt32})
	}
	return topics, nil
}

func (*output) Lookup(context.Context, ...string) ([]broker.Topic, error) { return nil, nil }
func (*output) Spans(context.Context, string) ([]broker.Span, error)      { return nil, nil }

// DeadKeys is never called, since an empty topic needs no purge.
func (*output) DeadKeys(string, checkpoint.Purge, int64) capture.DeadKeys { return nil }

func (o *output) Producer(context.Context, string) (connector.Producer, error) {
	return producer{o}, nil
}

// producer is also its own transactions and record sets, which show each record as it is added.
type producer struct{ output *output }

func (p producer) NewRecordSet() publish.RecordSet                        { return p }
func (p producer) Begin() publish.Transaction                             { return p }
func (producer) ThrottledUntil() time.Time                                { return time.Time{} }
func (producer) Size() int                                                { return 0 }
func (producer) Len() int                                                 { return 0 }
func (producer) Seal()                                                    {}
func (producer) Send(context.Context, publish.RecordSet) error            { return nil }
func (producer) Renew(context.Context) error                              { return nil }
func (producer) FencePartitions(context.Context, map[string]int) error    { return nil }
func (producer) FenceIfExhausted(context.Context, checkpoint.State) error { return nil }

func (p producer) Add(topic *sink.Topic, _ int, key, value []byte, headers []broker.Header) {
	p.output.showing.Lock()
	defer p.output.showing.Unlock()
	p.output.show(Record{topic.Name, key, value, headers})
}

func (p producer) Commit(_ context.Context, changes checkpoint.Changes) error {
	p.output.Commit(changes)
	return nil
}
