// Package replay publishes a stretch of one collection's history to another topic.
// It is the connector itself, over a source that ends and an output that keeps its
// checkpoints in memory, so it moves no position and disturbs no running bridge.
package replay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/setting"
	"tailrace/internal/supervise"
)

// Replay is one run.
type Replay struct {
	Settings  plan.Settings // the bridge's
	Namespace change.Namespace
	Topic     string
	From      time.Time // the first second that is read
	To        time.Time // the first that is not, or zero to end at the present

	Source func(comment string) connector.Source
	Output connector.Output // the bridge's, whose checkpoints are only read
	Log    *slog.Logger

	done, total atomic.Int64
}

// Result is what a replay has published.
type Result struct {
	Records     int64
	DeadLetters checkpoint.DeadLetters
}

// Progress returns seconds of the oplog. It is safe to call during Run.
func (r *Replay) Progress() (done, total int64) { return r.done.Load(), r.total.Load() }

// Run returns once Kafka has acknowledged the whole stretch.
func (r *Replay) Run(ctx context.Context) (Result, error) {
	stored, err := r.checkBridge(ctx)
	if err != nil {
		return Result{}, err
	}
	end, err := r.findEnd(ctx, r.Source("tailrace replay"))
	if err != nil {
		return Result{}, err
	}
	r.total.Store(max(1, int64(end.T)-r.From.Unix()))
	source := func(comment string) connector.Source { return Until(r.Source(comment+" replay"), end) }
	out := &output{Topics: r.Output, Memory: connector.NewMemory(), kafka: r.Output, namespace: r.Namespace, topic: r.Topic, guards: r.guards(stored)}
	bridge := connector.New(r.settings(), source, out, r.Log)

	running, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer stop()
		failure = bridge.Run(running)
	}()
	result, err := r.await(running, bridge, change.After(end))
	stop()
	<-ended
	if failure != nil {
		return result, failure
	}
	return result, err
}

// checkBridge returns the bridge's state, unless the replay would publish what that hides or write among its records.
func (r *Replay) checkBridge(ctx context.Context) (checkpoint.State, error) {
	if !r.Settings.Selector().Match(r.Namespace) {
		return checkpoint.State{}, setting.Invalid("WATCH", fmt.Errorf("%s is not watched, so it has no settings to be replayed with", r.Namespace))
	}
	if err := checkKeys(r.Settings.For(r.Namespace)); err != nil {
		return checkpoint.State{}, err
	}
	stored, err := r.Output.Load(ctx)
	if err != nil {
		return stored, err
	}
	others, err := r.Output.TopicUsers(ctx, r.Topic)
	if err != nil {
		return stored, err
	}
	used := len(others) > 0 || stored.Knows(r.Topic) || r.Topic == r.Settings.TopicOf(r.Namespace, "") ||
		r.Settings.CheckTopic(r.Namespace, r.Topic, change.Namespace{}) != nil
	for _, record := range stored.Collections {
		used = used || record.Partitions[r.Topic] > 0
	}
	if used {
		return stored, fmt.Errorf("a bridge publishes to %s, where old changes would follow newer ones: choose another topic", r.Topic)
	}
	return stored, r.Settings.CheckHidden(stored.Plan)
}

// checkKeys refuses keys that may tell documents apart only within each of the topics which they name.
func checkKeys(profile *plan.Profile) error {
	keys := profile.Format.KeyFields
	if !profile.Folds() || len(keys) == 0 || slices.Contains(keys, "_id") {
		return nil
	}
	for _, path := range profile.Format.PlacingPaths() {
		if !slices.Contains(keys, path) {
			return setting.Invalid("KEY_FIELD", fmt.Errorf("in one topic, documents that differ only in %s would replace each other: "+
				"for the replay, add that field here or, if the key is unique without it, take it out of TAILRACE_TOPIC", path))
		}
	}
	return nil
}

// findEnd returns the last cluster time to read. Where the user may not see the oplog, the cursor tells if it is too short.
func (r *Replay) findEnd(ctx context.Context, mongo connector.Source) (end bson.Timestamp, err error) {
	if err := mongo.Inspect(ctx); err != nil {
		return end, err
	}
	if oldest, err := mongo.OplogStart(ctx); err == nil && r.From.Unix() < int64(oldest.T) {
		return end, fmt.Errorf("the oplog no longer has %s: it begins at %s", r.From.UTC().Format(time.RFC3339), change.At(oldest).Clock().Format(time.RFC3339))
	}
	end, err = mongo.Now(ctx)
	if !r.To.IsZero() && r.To.Unix() <= int64(end.T) {
		end = change.Previous(bson.Timestamp{T: uint32(r.To.Unix())})
	}
	return end, err
}

// settings returns the bridge's, for one collection and one topic. Every rule stays, since masks depend on the others'.
func (r *Replay) settings() plan.Settings {
	s := r.Settings
	s.Watch = change.Patterns{change.Pattern(r.Namespace)}
	s.AuditTopic = "off"
	s.StartAt = plan.StartAt(r.From)
	s.OnHistoryLost = plan.HistoryStop
	s.Profiles = slices.Clone(s.Profiles)
	for i := range s.Profiles {
		profile := &s.Profiles[i]
		profile.Snapshot = plan.SnapshotNever
		profile.Topic = r.Topic
		profile.Format.Route = ""
		profile.Format.Outbox.Topic = r.Topic
		profile.Format.HeartbeatEvery = 0
		profile.TransactionTopic = ""
		if profile.HasDeadLetters() {
			profile.DeadLetterTopic = r.Topic + ".dead-letters"
		}
	}
	return s
}

// guards returns what the bridge knows of the collection's hidden fields. Of an
// earlier collection of its name it knows nothing, so where that matters the UUID is required.
func (r *Replay) guards(stored checkpoint.State) checkpoint.Collection {
	record := stored.Collections[r.Namespace]
	guards := checkpoint.Collection{Withheld: record.Withheld, IDType: record.IDType}
	switch shown := r.Settings.For(r.Namespace).Unconfirmed(r.Settings.HiddenAnywhere()); {
	case len(shown) == 0 || len(stored.Workers) == 0:
	case record.UUID == "":
		guards.Withheld = slices.Concat(guards.Withheld, shown)
	default:
		guards.UUID = record.UUID
	}
	return guards
}

// await follows the connector's checkpoints to a position.
func (r *Replay) await(ctx context.Context, bridge *connector.Connector, end change.Position) (result Result, err error) {
	for ; ctx.Err() == nil; supervise.Sleep(ctx, checkpoint.Interval/10) {
		for _, worker := range bridge.Status().Workers {
			for _, c := range worker.Collections {
				result = Result{c.Records, c.Stored.DeadLetters}
				r.done.Store(max(0, worker.Position.Clock().Unix()-r.From.Unix()))
				if err := obstacle(c); err != nil || worker.Position >= end && c.Stored.Purge == nil && c.Stored.Parked == nil && c.Stored.Position == "" {
					return result, err
				}
			}
		}
	}
	return result, errors.New("interrupted before the replay was complete")
}

func obstacle(c monitor.CollectionStatus) error {
	switch {
	case c.Stored.Parked != nil && c.Stored.Parked.Reason != checkpoint.NoRegistry:
		return fmt.Errorf("the replay has stopped at %s: %s", c.Stored.Position.Clock().Format(time.RFC3339), c.Stored.Parked.Message)
	case c.Stored.Copy != nil:
		return fmt.Errorf("%s was replaced or given new keys in that time, and the oplog does not hold its documents: replay what lies before or after that", c.Namespace)
	}
	return nil
}
