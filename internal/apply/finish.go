package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/internal/broker"
)

// Finish applies, beside any other instances, until no topic has a record left.
// It then builds every index, those that were held back among them.
func (a *Applier) Finish(ctx context.Context) error {
	return a.run(ctx, func(ctx context.Context) error {
		states, err := a.catchUp(ctx)
		if err != nil {
			return err
		}
		var failures []error
		for _, state := range states {
			for _, c := range state.Collections {
				if c.Open {
					built, err := a.target.build(ctx, c, true)
					if failures = append(failures, err); built != nil {
						a.log.Info("built indexes", "ns", c.Target.String(), "indexes", built)
					}
				}
			}
		}
		if err := errors.Join(failures...); err != nil {
			return fmt.Errorf("the target has caught up, but lacks an index; mend the cause and finish again: %w", err)
		}
		if a.audited() && slices.ContainsFunc(states, topicState.mayLackIndexes) {
			return errors.New("the target has caught up, but " + auditLost + " and finish again, or set TAILRACE_APPLY_AUDIT_TOPIC=off and build the indexes yourself")
		}
		a.log.Info("finished: the target has every record and every index", "topics", len(states))
		return nil
	})
}

func (s topicState) mayLackIndexes() bool {
	return s.AuditLost && slices.ContainsFunc(s.Collections, func(c *collection) bool { return c.Open })
}

// catchUp returns once the topics have stood still, with nothing to apply, for longer than a census lasts.
func (a *Applier) catchUp(ctx context.Context) ([]topicState, error) {
	const still, logEvery = 3 * time.Second, 10 * time.Second
	began, logged := time.Now(), time.Time{}
	var ends []broker.Span
	for since := began; ctx.Err() == nil; sleep(ctx, pollInterval) {
		if err := a.hindrance(began); err != nil {
			return nil, err
		}
		states, spans, waiting := a.inspect(ctx)
		if waiting == nil && !slices.Equal(spans, ends) && ends != nil {
			waiting = errors.New("records still arrive: stop the writes at the source")
		}
		switch ends = spans; {
		case waiting == nil && time.Since(since) > still:
			return states, nil
		case waiting == nil:
			continue
		case time.Since(logged) > logEvery && time.Since(began) > still:
			logged = time.Now()
			a.log.Info("waiting to finish", "cause", waiting.Error())
		}
		since = time.Now()
	}
	return nil, ctx.Err()
}

// hindrance returns what waiting would not mend.
func (a *Applier) hindrance(since time.Time) error {
	status, census := a.Status(), a.census()
	for _, report := range slices.Concat(status.Local, status.Stored) {
		if report.Reason != "" && report.Time.After(since) {
			return fmt.Errorf("cannot finish, because a topic is parked: %s", report.Problem)
		}
	}
	for _, topic := range census.topics {
		if entries, _ := a.audit.after(topic, 0); census.partitions[topic] == 0 && len(entries) == 0 {
			return fmt.Errorf("cannot finish, because topic %s does not exist: correct TAILRACE_APPLY_TOPICS", topic)
		}
	}
	switch {
	case len(census.topics) == 0:
		return errors.New("cannot finish, because no topic matches TAILRACE_APPLY_TOPICS")
	case a.audit.topic != "" && !a.audited():
		return fmt.Errorf("cannot finish, because there is no topic %s to name the indexes: set TAILRACE_APPLY_AUDIT_TOPIC to the bridge's, or to off", a.audit.topic)
	}
	return nil
}

// inspect reads the target's word on each topic. Its error says what is left to do.
func (a *Applier) inspect(ctx context.Context) (states []topicState, all []broker.Span, err error) {
	census := a.census()
	for _, topic := range census.topics {
		var spans []broker.Span
		if census.partitions[topic] > 0 {
			if spans, err = a.kafka.Spans(ctx, topic); err != nil {
				return nil, nil, err
			}
		}
		state, offsets, err := a.store.peek(ctx, topic, len(spans))
		if err != nil {
			return nil, nil, err
		}
		if entries, _ := a.audit.after(topic, state.Audit); len(entries) > 0 {
			return nil, nil, fmt.Errorf("options or indexes of topic %s are yet to be applied", topic)
		}
		for i, span := range spans {
			if offsets[i] != span.End {
				return nil, nil, fmt.Errorf("partition %d of topic %s is at offset %d of %d", i, topic, offsets[i], span.End)
			}
		}
		for _, c := range state.Collections {
			if c.Copy.running() || c.Copy.Due || c.Doomed || c.Exists != c.Open {
				return nil, nil, fmt.Errorf("the copy of %s is not complete: keep `tailrace run` going at the source", c.Source)
			}
		}
		states, all = append(states, state), append(all, spans...)
	}
	return states, all, nil
}
