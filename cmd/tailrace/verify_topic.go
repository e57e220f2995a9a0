package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/format"
	"tailrace/internal/reconcile"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

func verifyTopic(ctx context.Context, request verifyRequest, out io.Writer) error {
	settings, mongo, kafka, err := connectBoth()
	if err != nil {
		return err
	}
	defer mongo.Close()
	defer kafka.Close()

	v := &verification{settings: settings.Connector, kafka: kafka, checkpoints: connector.NewCheckpoints(settings.Connector, kafka),
		collection: reconcile.Collection{Reader: source.NewReader(mongo, "tailrace verify"), Namespace: request.namespace}}
	result, err := v.compare(ctx)
	if err == nil && request.repair && result.Differences() > 0 {
		result, err = v.repair(ctx, result)
	}
	if err != nil {
		return err
	}
	return conclude(out, result, request.asJSON, result.Equal)
}

type verification struct {
	settings    plan.Settings
	kafka       *broker.Client
	checkpoints *checkpoint.Admin
	collection  reconcile.Collection
}

func (v *verification) compare(ctx context.Context) (result verdict, err error) {
	name, reader := v.collection.Namespace, v.collection.Reader
	profile := v.settings.For(name)
	switch {
	case !v.settings.Selector().Match(name):
		return result, setting.Invalid("WATCH", fmt.Errorf("%s is not watched, so it has no topic to compare", name))
	case !profile.Format.Traits().Folds:
		return result, setting.Invalid("FORMAT", fmt.Errorf("%s is published in the %s format, and only a topic in the document format "+
			"equals its collection and can be compared", name, profile.Format.Format))
	}
	layout, err := connector.Preflight(ctx, v.settings, connector.SourceOf(reader))
	if err != nil {
		return result, err
	}
	state, err := v.awaitSnapshot(ctx)
	if err != nil {
		return result, err
	}
	record := state.Collections[name]
	counts, err := v.kafka.PartitionCounts(ctx)
	if err != nil {
		return result, err
	}
	routed := format.IsRouted(record.Topic)
	if routed != profile.Format.Traits().Routed {
		return result, setting.Invalid("TOPIC", fmt.Errorf("the bridge publishes %s to %s: use its settings", name, record.Topic))
	}
	if !routed && counts[record.Topic] == 0 {
		return result, fmt.Errorf("%s has no topic to compare: %s has been deleted, or the Kafka user may not describe it", name, record.Topic)
	}
	v.collection.Info, err = reader.Describe(ctx, name)
	if err != nil {
		return result, err
	}
	if v.collection.Info.HiddenKey && profile.Format.Key == format.KeyDocumentKey {
		return result, fmt.Errorf(`the keys of %s hold its shard key: grant the MongoDB user find on {db: "config", collection: "collections"}`, name)
	}
	v.collection.Connector = v.settings.Name
	v.collection.Pipeline = profile.Pipeline
	v.collection.Filter = profile.Filter
	v.collection.SnapshotFilter = profile.SnapshotFilter
	v.collection.Format = profile.Format
	v.collection.DeadLetters = profile.HasDeadLetters()
	if !routed { // an outbox's topics may be left in the record
		record.Partitions = map[string]int{record.Topic: record.Partitions[record.Topic]}
	}
	verifier := &reconcile.Verifier{Collection: v.collection, Bridge: v.bridge(), Kafka: v.kafka,
		Topic: record.Topic, Partitions: record.Partitions, Budget: int64(v.settings.Buffer)}

	defer startProgress(ctx, "verifying", verifier.Progress)()
	result.Report, err = verifier.Verify(ctx)
	result.OtherSettings = state.Plan.Hash != layout.Hash
	result.DeadLetters = record.DeadLetters
	return result, err
}

func (v *verification) bridge() reconcile.Bridge {
	return reconcile.Bridge{Store: v.checkpoints.Store, Namespace: v.collection.Namespace}
}

// awaitSnapshot returns the state once a snapshot under way has ended, since every key
// that it has yet to reach would only be found to be in flight.
func (v *verification) awaitSnapshot(ctx context.Context) (checkpoint.State, error) {
	name := v.collection.Namespace
	state, err := v.checkpoints.Read(ctx)
	switch record := state.Collections[name]; {
	case err != nil:
	case len(record.Partitions) == 0 && record.Parked != nil:
		err = fmt.Errorf("%s has no topic to compare, and is parked: %s", name, record.Parked.Message)
	case record.Partitions[record.Topic] == 0 && !format.IsRouted(record.Topic):
		err = fmt.Errorf("%s has no topic to compare: the bridge %s has never published it", name, v.settings.Name)
	case record.Copy != nil || record.Purge != nil:
		slog.Info("waiting for the bridge, which is "+record.Condition(), "ns", name.String())
		_, err = v.bridge().AwaitSnapshot(ctx) // an obstacle is met again, and reported, with the differences
	}
	return state, err
}

// repair asks nothing of a bridge that cannot answer: the request would be carried out at some later time, unseen.
func (v *verification) repair(ctx context.Context, found verdict) (verdict, error) {
	if found.Unsettled != "" {
		slog.Error("nothing is repaired, because " + found.Unsettled)
		return found, nil
	}
	request := found.Repair()
	if found.OtherSettings { // under the bridge's own settings, keys that seem extra may be live
		request = checkpoint.Request{Kind: checkpoint.Snapshot, Namespace: request.Namespace}
	}
	slog.Info("asking the bridge for a "+string(request.Kind), "ns", request.Namespace.String(), "differences", found.Differences())
	ids, err := v.checkpoints.Ask(ctx, request)
	if err != nil {
		return found, err
	}
	if err := awaitRequest(ctx, v.checkpoints, request.Namespace, ids[0]); err != nil {
		return found, err
	}
	again, err := v.compare(ctx)
	again.BeforeRepair = found.Report
	return again, err
}
