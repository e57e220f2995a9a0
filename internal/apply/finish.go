package apply

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

// Finish applies, beside any other instances, until no topic has a record left.
// It then builds every index, those that were held back among them.
func (a *Applier) Finish(ctx context.Context) error {
	finished := false
	err := a.run(ctx, func(ctx context.Context) error {
		if err := (finisher{a.settings, a.exclude, a.clients, a.Status, a.log}).run(ctx); err != nil {
			return err
		}
		finished = true
		return supervise.ErrDone
	})
	if err == nil && !finished {
		return errors.New("interrupted before it had finished")
	}
	return err
}

// A finisher waits for the instances to catch up, and completes the target.
type finisher struct {
	settings Settings
	exclude  change.Patterns
	clients  clients
	status   func() Status
	log      *slog.Logger
}

// A finishedTopic is what the target stores about a topic that has nothing left to apply.
type finishedTopic struct {
	state   topicState
	pending pendingCommands
}

func (f finisher) run(ctx context.Context) error {
	topics, err := f.catchUp(ctx)
	if err != nil {
		return err
	}
	var failures []error
	var leftBehind []string
	var collections []*collection
	for _, topic := range topics {
		leftBehind = append(leftBehind, topic.state.leftBehind(f.settings.Rename, f.exclude)...)
		collections = append(collections, topic.state.Collections...)
		for _, c := range topic.state.Collections {
			failures = append(failures, f.complete(ctx, c, topic.pending.on(c)))
		}
	}
	switch err := errors.Join(failures...); {
	case err != nil:
		return fmt.Errorf("the target has caught up, but lacks an index or a collection; fix the cause and finish again: %w", err)
	case f.clients.audit.exists() && slices.ContainsFunc(topics, finishedTopic.mayLackIndexes):
		return errors.New("the target has caught up, but " + auditLost + " and finish again, or set TAILRACE_APPLY_AUDIT_TOPIC=off and build the indexes yourself")
	case leftBehind != nil:
		return fmt.Errorf("the target has caught up, but lacks what cannot be applied: %s; %s", strings.Join(leftBehind, "; "), leftBehindRemedy)
	}
	if err := checkDeadLetters(collections); err != nil {
		return err
	}
	for _, c := range collections {
		if err := f.clients.store.withdraw(ctx, c); err != nil {
			return err
		}
	}
	f.log.Info("finished: the target has every record and every index", "topics", len(topics))
	return nil
}

func (f finisher) complete(ctx context.Context, c *collection, pending pendingCommands) error {
	if !c.Owned || c.kind() != plainKind {
		return nil
	}
	info, err := f.clients.target.describeOwned(ctx, c)
	if err != nil {
		return err
	}
	return alterer{f.clients.target, unguarded, c, info, f.log}.complete(ctx, pending, true)
}

func (t finishedTopic) mayLackIndexes() bool {
	return t.state.AuditLost && slices.ContainsFunc(t.state.Collections, func(c *collection) bool { return c.Owned && c.kind() == plainKind })
}

// complete reports whether the target has all that it is going to get of the collection.
func (c *collection) complete() bool {
	if c.kind() != plainKind {
		return !c.NeedsDrop && !c.ViewDue
	}
	return !c.NeedsDrop && !c.Snapshot.running() && !c.Snapshot.Due && c.Exists == c.Owned
}

// catchUp returns once the topics have stood still, with nothing to apply, for longer than a topic list lasts.
func (f finisher) catchUp(ctx context.Context) ([]finishedTopic, error) {
	const still, logEvery = 3 * time.Second, 10 * time.Second
	began, logged := time.Now(), time.Time{}
	var ends []broker.Span
	for since := began; ctx.Err() == nil; supervise.Sleep(ctx, pollInterval) {
		if err := f.obstacle(began); err != nil {
			return nil, err
		}
		finished, spans, waiting := f.inspect(ctx)
		if waiting == nil && !slices.Equal(spans, ends) && ends != nil {
			waiting = errors.New("records still arrive: stop the writes at the source")
		}
		ends = spans
		switch {
		case waiting == nil && time.Since(since) > still:
			return finished, nil
		case waiting == nil:
			continue
		case time.Since(logged) > logEvery && time.Since(began) > still:
			logged = time.Now()
			f.log.Info("waiting to finish", "cause", waiting.Error())
		}
		since = time.Now()
	}
	return nil, ctx.Err()
}

// obstacle returns what waiting would not fix.
func (f finisher) obstacle(since time.Time) error {
	status, topics := f.status(), f.clients.topics.list()
	for _, report := range slices.Concat(status.Local, status.Stored) {
		if report.Reason != "" && report.Time.After(since) {
			return fmt.Errorf("cannot finish, because a topic is parked: %s", report.Problem)
		}
	}
	for _, topic := range topics.names {
		if topics.partitions[topic] == 0 && !f.clients.audit.names(topic) {
			return fmt.Errorf("cannot finish, because topic %s does not exist: correct TAILRACE_APPLY_TOPICS", topic)
		}
	}
	switch {
	case len(topics.names) == 0:
		return errors.New("cannot finish, because no topic matches TAILRACE_APPLY_TOPICS")
	case f.clients.audit.topic != "" && !f.clients.audit.exists():
		return fmt.Errorf("cannot finish, because there is no topic %s to name the indexes: set TAILRACE_APPLY_AUDIT_TOPIC to the bridge's, or to off", f.clients.audit.topic)
	}
	return nil
}

// inspect reads what the target stores about each topic. Its error says what is left to do.
func (f finisher) inspect(ctx context.Context) (finished []finishedTopic, all []broker.Span, err error) {
	topics := f.clients.topics.list()
	for _, topic := range topics.names {
		var spans []broker.Span
		if topics.partitions[topic] > 0 {
			spans, err = f.clients.kafka.Spans(ctx, topic)
			if err != nil {
				return nil, nil, err
			}
		}
		document, offsets, err := f.clients.store.peek(ctx, topic, len(spans))
		if err != nil {
			return nil, nil, err
		}
		state, err := document.state(topic)
		if err != nil {
			return nil, nil, err
		}
		if entries, _ := f.clients.audit.after(topic, state.Audit); len(entries) > 0 {
			return nil, nil, fmt.Errorf("options or indexes of topic %s are yet to be applied", topic)
		}
		for i, span := range spans {
			if offsets[i] != span.End {
				return nil, nil, fmt.Errorf("partition %d of topic %s is at offset %d of %d", i, topic, offsets[i], span.End)
			}
		}
		for _, c := range state.Collections {
			if !c.complete() {
				return nil, nil, fmt.Errorf("the snapshot of %s is not complete: keep `tailrace run` going at the source", c.Source)
			}
		}
		finished = append(finished, finishedTopic{state, document.Pending})
		all = append(all, spans...)
	}
	return finished, all, nil
}
