package connector

import (
	"context"
	"log/slog"

	"tailrace/checkpoint"
	"tailrace/connector/capture"
	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
	"tailrace/internal/group"
	"tailrace/internal/reconcile"
	"tailrace/internal/registry"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

// NewCheckpoints returns a connector's state in Kafka. It does no I/O.
func NewCheckpoints(settings plan.Settings, client *broker.Client) *checkpoint.Admin {
	checkpoints, spec := checkpoint.NewAdmin(client, settings.CheckpointTopic, settings.Name, settings.Compression), settings.CheckpointSpec()
	checkpoints.Replicas = spec.Replicas
	checkpoints.Config = spec.Config
	return checkpoints
}

// Kafka returns the Output that publishes to a cluster. A running connector keeps checkpoints up to date.
func Kafka(client *broker.Client, checkpoints *checkpoint.Admin) Output {
	return kafkaOutput{client, checkpoints}
}

type kafkaOutput struct {
	*broker.Client
	*checkpoint.Admin
}

func (kafkaOutput) DryRun() bool { return false }

func (kafkaOutput) SchemaID(ctx context.Context, settings registry.Settings, subject string, schema registry.Schema) (uint32, error) {
	return settings.ID(ctx, subject, schema)
}

func (k kafkaOutput) Join(member group.Member, log *slog.Logger) (supervise.Group, error) {
	return group.New(k.Client, member, log)
}

func (k kafkaOutput) DeadKeys(topic string, purge checkpoint.Purge, memory int64) capture.DeadKeys {
	return reconcile.NewPurge(k.Client, topic, purge.Done, purge.Marks[purge.Done], purge.Only, memory)
}

func (k kafkaOutput) Producer(ctx context.Context, worker string) (Producer, error) {
	producer, err := k.WorkerProducer(ctx, worker)
	if err != nil {
		return nil, err
	}
	return &kafkaProducer{Producer: producer, worker: worker, checkpoints: k.Admin}, nil
}

type kafkaProducer struct {
	*sink.Producer
	worker      string
	checkpoints *checkpoint.Admin
}

func (p *kafkaProducer) NewRecordSet() publish.RecordSet { return p.Producer.NewRecordSet() }

// sendWith passes on a record set that NewRecordSet made, unless it is nil.
func sendWith(ctx context.Context, records publish.RecordSet, send func(context.Context, *sink.RecordSet) error) error {
	if records == nil {
		return nil
	}
	return send(ctx, records.(*sink.RecordSet))
}

func (p *kafkaProducer) Send(ctx context.Context, records publish.RecordSet) error {
	return sendWith(ctx, records, p.Producer.Send)
}

func (p *kafkaProducer) Begin() publish.Transaction { return kafkaTransaction{p, p.Producer.Begin()} }

func (p *kafkaProducer) FenceIfExhausted(ctx context.Context, state checkpoint.State) error {
	if !p.MustFencePartitions() {
		return nil
	}
	return p.checkpoints.FencePartitions(ctx, p.Producer, state, p.worker)
}

type kafkaTransaction struct {
	producer    *kafkaProducer
	transaction *sink.Transaction
}

func (t kafkaTransaction) Send(ctx context.Context, records publish.RecordSet) error {
	return sendWith(ctx, records, t.transaction.Send)
}

func (t kafkaTransaction) Commit(ctx context.Context, changes checkpoint.Changes) error {
	if err := t.transaction.Send(ctx, t.producer.checkpoints.Records(changes)); err != nil {
		return err
	}
	return t.transaction.Commit(ctx)
}
