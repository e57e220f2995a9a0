package apply

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/internal/broker"
	"tailrace/internal/budget"
	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

// clients are what the workers of an instance share. Each is safe for concurrent use.
type clients struct {
	kafka  *broker.Client
	topics *topicFinder
	audit  *auditLog
	target target
	store  store
	budget *budget.Budget
}

// A worker applies one topic, in one session after another.
type worker struct {
	topic        string
	settings     Settings
	exclude      change.Patterns
	origin       origin
	clients      clients
	log          *slog.Logger
	monitor      *monitor
	acknowledged func(time.Duration)
	confirm      func(context.Context) error // waits until the group has given us the topic again

	epoch    int64 // of the last claim, or 0 if ownership has to be taken anew
	previous error // what ended the last session
}

// run has one way back from every error: forget all, claim the topic, and read where the target stands.
func (w *worker) run(ctx context.Context) {
	for ctx.Err() == nil {
		_ = w.monitor.sessions.Retry(ctx, func(context.Context) error { return w.attempt(ctx) })
	}
}

// attempt runs a session, and returns its error if that is a failure.
func (w *worker) attempt(ctx context.Context) error {
	const parkedPause = 2 * time.Second
	err := w.runSession(ctx)
	repeated := isMismatch(w.previous)
	w.previous = err
	stop, parks := errors.AsType[*parkError](err)
	switch {
	case ctx.Err() != nil, errors.Is(err, errTopicChanged):
	case errors.Is(err, errFenced):
		w.epoch = 0
		w.monitor.sessions.Failed(err)
		return backoff.Permanent(w.confirm(ctx))
	case isMismatch(err) && !repeated:
		supervise.Sleep(ctx, parkedPause/2) // the snapshot that explains it may be about to begin
	case parks:
		w.monitor.park(stop)
		supervise.Sleep(ctx, parkedPause)
	default:
		return err
	}
	return nil
}

func (w *worker) runSession(ctx context.Context) error {
	s := &session{clients: w.clients, settings: w.settings, exclude: w.exclude, log: w.log, monitor: w.monitor, acknowledged: w.acknowledged}
	defer s.close(ctx)
	if err := w.begin(w.monitor.sessions.Observe(ctx), s); err != nil {
		return err
	}
	return s.run(ctx)
}

// begin gives a session its claim, its partitions and its view.
func (w *worker) begin(ctx context.Context, s *session) error {
	defer w.monitor.health.Waiting("taking the topic up on the target")()
	topic, err := w.describe(ctx)
	if err != nil {
		return err
	}
	claim, document, err := w.clients.store.claimTopic(ctx, w.topic, w.epoch)
	if err != nil {
		return err
	}
	w.epoch = claim.epoch
	s.claim = claim
	state, err := document.state(w.topic)
	if err != nil {
		return err
	}
	for partition := range topic.spans {
		var transactions *mongo.Session
		transactions, err = w.clients.target.client.Driver().StartSession()
		if err != nil {
			return err
		}
		s.transactions = append(s.transactions, transactions)
		from, err := claim.claimPartition(ctx, partition, transactions.ID())
		if err != nil {
			return err
		}
		s.from = append(s.from, from)
	}
	if len(topic.spans) > 0 { // a predecessor could commit until now, beyond the ends that we saw
		topic.spans, err = w.clients.kafka.Spans(ctx, w.topic)
		if err != nil {
			return err
		}
		if len(topic.spans) != len(s.from) {
			return errTopicChanged
		}
	}
	prepare := setup{settings: w.settings, origin: w.origin, clients: w.clients, claim: claim, log: w.log,
		topic: topic, audited: w.clients.audit.exists(), state: &state, partitions: s.from, pending: document.Pending}
	s.view, err = prepare.run(ctx, w.previous)
	return err
}

func (w *worker) describe(ctx context.Context) (topicLog, error) {
	topic := topicLog{name: w.topic, asOf: time.Now()}
	if err := w.clients.audit.sync(ctx, topic.asOf); err != nil {
		return topic, err
	}
	if w.clients.topics.list().partitions[w.topic] > 0 {
		err := topic.describe(ctx, w.clients.kafka)
		return topic, err
	}
	if !w.clients.audit.names(w.topic) {
		return topic, fmt.Errorf("topic %s does not exist: start `tailrace run` at the source, or correct TAILRACE_APPLY_TOPICS", w.topic)
	}
	return topic, nil
}
