package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

// router creates topics, and finds the route that each record takes.
type router struct {
	settings    plan.Settings
	topics      Topics
	checkpoints Checkpoints
	collections collections
	parker      *parker
	owners      *owners
	writer      *writer
	reading     *supervise.Activity
	log         *slog.Logger

	lookups  topicLookups
	upcoming upcoming // nil between batches
}

func (r *router) ensure(ctx context.Context, specs ...broker.TopicSpec) ([]broker.Topic, error) {
	defer r.reading.Passed()
	return r.topics.Ensure(r.reading.Observe(ctx), specs...)
}

func (r *router) ensureOne(ctx context.Context, spec broker.TopicSpec) (broker.Topic, error) {
	topics, err := r.ensure(ctx, spec)
	if err != nil {
		return broker.Topic{}, err
	}
	return topics[0], nil
}

// openShared returns the route to a topic that belongs to no collection.
func (r *router) openShared(ctx context.Context, spec broker.TopicSpec) (*publish.Route, error) {
	topic, err := r.ensureOne(ctx, spec)
	if err := errors.Join(err, topic.Err); err != nil {
		return nil, err
	}
	return publish.NewRoute(topic), nil
}

// openAudit returns the route to the audit topic, or nil if there is none.
func (r *router) openAudit(ctx context.Context) (*publish.Route, error) {
	if r.settings.Audit() == "" {
		return nil, nil
	}
	route, err := r.openShared(ctx, r.settings.AuditSpec())
	if err != nil {
		return nil, fmt.Errorf("open the audit topic (TAILRACE_AUDIT_TOPIC=off does without): %w", err)
	}
	return route, nil
}

// open creates some collections' own topics in one request, and parks those that cannot have theirs.
func (r *router) open(ctx context.Context, collections []*collection) error {
	var specs []broker.TopicSpec
	var waiting []*collection
	for _, c := range collections {
		c.routes = map[string]*publish.Route{}
		if c.hasTemplate() {
			if err := r.parker.parkOn(c, r.reopen(ctx, c), checkpoint.Park{}); err != nil {
				return err
			}
		}
		if !c.traits.Routed {
			specs = append(specs, c.Profile.TopicSpec(r.settings.TopicOf(c.Namespace, c.Record().Topic)))
			waiting = append(waiting, c)
		}
	}
	if len(specs) == 0 {
		return nil
	}
	if err := r.noteDeleted(ctx, waiting); err != nil {
		return err
	}
	topics, err := r.ensure(ctx, specs...)
	if err != nil {
		return err
	}
	for i, c := range waiting {
		topics[i], err = r.unlessColliding(ctx, c, topics[i])
		if err != nil {
			return err
		}
	}
	return r.useTopics(ctx, waiting, topics)
}

// unlessColliding returns a topic or, if Kafka refuses its name for another's, that of the fallback name.
func (r *router) unlessColliding(ctx context.Context, c *collection, topic broker.Topic) (broker.Topic, error) {
	if !errors.Is(topic.Err, broker.ErrCollides) {
		return topic, nil
	}
	_, fallback := c.Profile.Format.Topic(c.Profile.Topic, r.settings.Name, c.Namespace)
	r.log.Info("the topic's name collides with another's, as Kafka holds . and _ to be alike", "ns", c.Namespace.String(), "topic", fallback)
	return r.ensureOne(ctx, c.Profile.TopicSpec(fallback))
}

// useTopics gives each collection its topic, or parks it.
func (r *router) useTopics(ctx context.Context, collections []*collection, topics []broker.Topic) error {
	others, err := r.owners.users(ctx, topics...)
	if err != nil {
		return err
	}
	own := r.state()
	users := r.topicUsers(own)
	var claims []claim
	for i, c := range collections {
		topic := topics[i]
		err := r.mayUse(c, topic, users[topic.Name])
		if err == nil {
			err = r.owners.check(ctx, c, topic, own, others)
		}
		if err != nil {
			if err := r.parker.parkOn(c, err, checkpoint.Park{}); err != nil {
				return err
			}
			continue
		}
		users[topic.Name] = c.Namespace
		c.UseTopic(topic)
		c.route = newRoute(c, topic)
		claimed := c.Claim(topic)
		if claimed {
			claims = append(claims, claim{c, topic})
		}
	}
	return r.owners.confirm(ctx, claims)
}

// noteDeleted stores the snapshot that a deleted topic needs before the topic is
// created again, where no stored id would tell the two apart after a crash.
func (r *router) noteDeleted(ctx context.Context, collections []*collection) error {
	collections = slices.DeleteFunc(slices.Clone(collections), func(c *collection) bool { return c.Record().Topic == "" || c.Record().TopicID != "" })
	var names []string
	for _, c := range collections {
		names = append(names, c.Record().Topic)
	}
	topics, err := r.lookup(ctx, names)
	if err != nil {
		return err
	}
	deleted := false
	for i, topic := range topics {
		if errors.Is(topic.Err, broker.ErrNoTopic) {
			collections[i].LeaveTopic()
			deleted = true
		}
	}
	if !deleted {
		return nil
	}
	return r.writer.commit()
}

// state returns the connector's stored state, with this worker's records as they stand.
func (r *router) state() checkpoint.State {
	state, _ := r.checkpoints.Latest()
	for namespace, c := range r.collections {
		state.Collections[namespace] = c.Record()
	}
	return state
}

// topicUsers returns a watched collection for each topic that one has.
func (r *router) topicUsers(state checkpoint.State) map[string]change.Namespace {
	users := map[string]change.Namespace{}
	for _, namespace := range sortedNames(state.Collections) {
		record := state.Collections[namespace]
		if record.Worker != "" && record.Topic != "" && r.settings.TopicOf(namespace, record.Topic) == record.Topic {
			users[record.Topic] = namespace
			for topic := range record.Partitions { // those that a template has given
				users[topic] = namespace
			}
		}
	}
	return users
}

// mayUse returns a parkError if a collection cannot have a topic, which another of the connector's may use.
func (r *router) mayUse(c *collection, topic broker.Topic, other change.Namespace) error {
	if other == c.Namespace {
		other = change.Namespace{}
	}
	if err := errors.Join(topic.Err, r.settings.CheckTopic(c.Namespace, topic.Name, other)); err != nil {
		return parkFor(checkpoint.BadTopic, err)
	}
	return nil
}

func newRoute(c *collection, topic broker.Topic) *publish.Route {
	route := publish.NewRoute(topic)
	route.Namespace = c.Namespace
	route.Partitions = c.UsePartitions(topic.Name, topic.Partitions)
	return route
}

// routeTo returns the route to the topic that a record names or, for "", to the collection's own.
func (r *router) routeTo(ctx context.Context, c *collection, name string) (*publish.Route, error) {
	if name == "" {
		return c.route, nil
	}
	if route := c.routes[name]; route != nil {
		return route, nil
	}
	if c.hasTemplate() {
		return r.openRoute(ctx, c, name)
	}
	if err := r.settings.CheckTopic(c.Namespace, name, change.Namespace{}); err != nil {
		return nil, parkFor(checkpoint.BadTopic, routeError{err})
	}
	topic, err := r.ensureOne(ctx, c.Profile.TopicSpec(name))
	if err != nil {
		return nil, err
	}
	if topic.Err != nil {
		return nil, parkFor(checkpoint.BadTopic, topic.Err)
	}
	others, err := r.owners.users(ctx, topic)
	if err != nil {
		return nil, err
	}
	if err := r.owners.check(ctx, c, topic, checkpoint.State{}, others); err != nil {
		return nil, err
	}
	c.routes[name] = newRoute(c, topic)
	return c.routes[name], nil
}

// checkTopics looks at the topics now and then, and ends the session if one has been created again.
func (r *router) checkTopics(ctx context.Context) error {
	byName, fresh := r.lookups.poll(ctx, r.topics, r.collections)
	if !fresh {
		return nil
	}
	for _, c := range r.collections.sorted() {
		if !c.Parked() && c.HasLost(byName[c.Record().Topic]) {
			r.log.Warn("the topic has been deleted and created again", "ns", c.Namespace.String(), "topic", c.Record().Topic)
			return errRestart
		}
		r.adviseOnPartitions(c, byName)
	}
	return nil
}

// adviseOnPartitions tells of partitions that were added and stay unused.
func (r *router) adviseOnPartitions(c *collection, topics map[string]broker.Topic) {
	advice := ""
	for name, used := range c.Record().Partitions {
		if existing := topics[name].Partitions; existing > used {
			advice = max(advice, fmt.Sprintf("topic %s has %d partitions and keys stay in the first %d; "+
				"to use all, which moves keys, set TAILRACE_TOPIC_PARTITIONS=%[2]d and restart", name, existing, used))
		}
	}
	changed := c.SetAdvice(advice)
	if changed && advice != "" {
		r.log.Warn(advice, "ns", c.Namespace.String())
	}
}
