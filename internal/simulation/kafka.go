package simulation

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/capture"
	"tailrace/internal/broker"
	"tailrace/internal/group"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

// kafkaClient is one process's connector.Output.
type kafkaClient struct {
	process *process
	cluster *cluster
}

func (k kafkaClient) call(ctx context.Context, name string, act func() error) error {
	return k.process.call(ctx, name, &k.cluster.downUntil, act)
}

func (k kafkaClient) do(ctx context.Context, name string, act func()) error {
	return k.call(ctx, name, func() error { act(); return nil })
}

func (kafkaClient) DryRun() bool                  { return false }
func (kafkaClient) Prepare(context.Context) error { return nil }
func (kafkaClient) Follow(context.Context)        {}

func (k kafkaClient) Ensure(ctx context.Context, specs ...broker.TopicSpec) (topics []broker.Topic, err error) {
	err = k.do(ctx, "ensure "+specs[0].Name, func() {
		for _, spec := range specs {
			missing := k.cluster.topics[spec.Name] == nil
			if missing {
				k.cluster.create(spec.Name, cmp.Or(spec.Partitions, 2))
			}
			t := k.cluster.topics[spec.Name]
			topics = append(topics, broker.Topic{Name: spec.Name, ID: t.id, Partitions: len(t.partitions), MaxBytes: t.maxBytes, New: missing})
		}
	})
	return topics, err
}

func (k kafkaClient) Lookup(ctx context.Context, names ...string) (topics []broker.Topic, err error) {
	err = k.do(ctx, "metadata "+names[0], func() {
		for _, name := range names {
			found := broker.Topic{Name: name, Err: broker.ErrNoTopic}
			if t := k.cluster.topics[name]; t != nil {
				found = broker.Topic{Name: name, ID: t.id, Partitions: len(t.partitions)}
			}
			topics = append(topics, found)
		}
	})
	return topics, err
}

func (k kafkaClient) Spans(ctx context.Context, name string) (spans []broker.Span, err error) {
	err = k.call(ctx, "offsets "+name, func() error {
		t := k.cluster.topics[name]
		if t == nil {
			return broker.ErrNoTopic
		}
		for _, p := range t.partitions {
			spans = append(spans, broker.Span{End: int64(len(p.records))})
		}
		return nil
	})
	return spans, err
}

func (k kafkaClient) DeadKeys(topic string, purge checkpoint.Purge, _ int64) capture.DeadKeys {
	return deadKeys{k, topic, purge, map[string]bool{}}
}

type deadKeys struct {
	client kafkaClient
	topic  string
	purge  checkpoint.Purge
	given  map[string]bool
}

// Step gives two keys at a time.
func (d deadKeys) Step(ctx context.Context) (dead [][]byte, done bool, err error) {
	err = d.client.do(ctx, "fetch "+d.topic, func() {
		if t := d.client.cluster.topics[d.topic]; t != nil && d.purge.Done < len(t.partitions) {
			dead = t.partitions[d.purge.Done].deadKeys(d.purge.Marks[d.purge.Done], d.purge.Only)
		}
	})
	dead = slices.DeleteFunc(dead, func(key []byte) bool { return d.given[string(key)] })
	for _, key := range dead[:min(2, len(dead))] {
		d.given[string(key)] = true
	}
	return dead[:min(2, len(dead))], len(dead) <= 2, err
}

func (k kafkaClient) Latest() (checkpoint.State, error) {
	k.process.world.mu.Lock()
	defer k.process.world.mu.Unlock()
	return k.cluster.state.Clone(), nil
}

// TopicUsers finds none, since there is one connector.
func (k kafkaClient) TopicUsers(ctx context.Context, _ ...string) (checkpoint.TopicUsers, error) {
	return nil, k.do(ctx, "load", func() {})
}

func (k kafkaClient) Signals() (checkpoint.Control, map[string]checkpoint.Request) {
	k.process.world.mu.Lock()
	defer k.process.world.mu.Unlock()
	return k.cluster.state.Control, maps.Clone(k.cluster.state.Requests)
}

func (k kafkaClient) Load(ctx context.Context) (state checkpoint.State, err error) {
	err = k.do(ctx, "load", func() { state = k.cluster.state.Clone() })
	return state, err
}

// HandOver takes the steps of checkpoint.Admin, each as a request of its own.
func (k kafkaClient) HandOver(ctx context.Context, edit func(checkpoint.State) (checkpoint.Changes, error)) error {
	planner, err := k.open(ctx, checkpoint.PlanRole)
	if err != nil {
		return err
	}
	if err := planner.Begin().Commit(ctx, checkpoint.Changes{Plan: &checkpoint.Plan{}}); err != nil {
		return err
	}
	state, err := k.Load(ctx)
	for _, name := range slices.Sorted(maps.Keys(state.Workers)) {
		err = cmp.Or(err, k.do(ctx, "fence "+name, func() { k.fenceWorker(name) }))
	}
	if err != nil {
		return err
	}
	state, err = k.Load(ctx)
	if err != nil {
		return err
	}
	changes, err := edit(state)
	if err != nil {
		return err
	}
	return planner.Begin().Commit(ctx, changes)
}

func (k kafkaClient) fenceWorker(name string) {
	id := checkpoint.WorkerRole(name)
	k.cluster.takeEpoch(id)
	if worker := k.cluster.state.Workers[name]; worker.Stopped && !worker.Unfenced {
		return
	}
	for _, record := range k.cluster.state.Collections {
		if record.Worker == name {
			k.cluster.fence(id, record.Partitions)
		}
	}
}

func (k kafkaClient) Producer(ctx context.Context, worker string) (connector.Producer, error) {
	opened, err := k.open(ctx, checkpoint.WorkerRole(worker))
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (k kafkaClient) open(ctx context.Context, id string) (*producer, error) {
	opened := &producer{client: k, id: id}
	return opened, k.do(ctx, "open "+id, func() { opened.epoch = k.cluster.takeEpoch(id) })
}

func (k kafkaClient) Join(member group.Member, _ *slog.Logger) (supervise.Group, error) {
	return membership{member.Units, k}, nil
}

// membership gives a process every worker. One that has been replaced learns that only by asking.
type membership struct {
	supervise.Alone
	client kafkaClient
}

func (m membership) Confirm(ctx context.Context, unit string) error {
	var replaced bool
	if err := m.client.do(ctx, "confirm "+unit, func() { replaced = m.client.process.replaced }); err != nil || !replaced {
		return err
	}
	<-ctx.Done()
	return sink.ErrFenced
}
