package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
)

// This file has the router's part for a TOPIC with {doc.…}. The topics in a
// collection's checkpoint are all open while it runs, so that a drop or a purge reaches each.

func (c *collection) hasTemplate() bool { return c.Profile.Format.Route != "" }

// routeNames returns the topics that a collection's documents have named, in order.
func (c *collection) routeNames() []string { return slices.Sorted(maps.Keys(c.routes)) }

// reopen opens the routes to the topics that a collection's documents have named before.
func (r *router) reopen(ctx context.Context, c *collection) error {
	changed := c.UseTemplate(r.settings.TopicOf(c.Namespace, ""))
	topics, err := r.lookup(ctx, slices.Sorted(maps.Keys(c.Record().Partitions)))
	if err != nil {
		return err
	}
	var specs []broker.TopicSpec
	for _, topic := range topics {
		id := c.Record().Owned[topic.Name]
		if errors.Is(topic.Err, broker.ErrNoTopic) || id != "" && topic.ID != "" && id != topic.ID {
			c.ForgetTopic(topic.Name)
			changed = true
		} else {
			specs = append(specs, c.Profile.TopicSpec(topic.Name))
		}
	}
	if changed { // before a topic is created or written to, after which nothing would tell
		if err := r.writer.commit(); err != nil {
			return err
		}
	}
	return r.openRoutes(ctx, c, specs, len(specs))
}

func (r *router) lookup(ctx context.Context, names []string) ([]broker.Topic, error) {
	if len(names) == 0 {
		return nil, nil
	}
	defer r.reading.Passed()
	return r.topics.Lookup(r.reading.Observe(ctx), names...)
}

// openRoute opens the route to a topic that a document is the first to name.
func (r *router) openRoute(ctx context.Context, c *collection, name string) (*publish.Route, error) {
	if limit := int(c.Profile.TopicLimit); len(c.routes) >= limit {
		return nil, parkFor(checkpoint.BadTopic, routeError{fmt.Errorf("the documents of %s have named %d topics, and %s would be one more: "+
			"raise TAILRACE_TOPIC_LIMIT, or delete topics that are no longer used, and restart", c.Namespace, limit, name)})
	}
	users := r.topicUsers(r.state())
	if err := r.mayUse(c, broker.Topic{Name: name}, users[name]); err != nil {
		return nil, routeError{err}
	}
	err := r.openRoutes(ctx, c, r.withUpcoming(c, name, users), 1)
	return c.routes[name], err
}

// openRoutes returns a parkError only for one of the first topics, which are needed now.
func (r *router) openRoutes(ctx context.Context, c *collection, specs []broker.TopicSpec, needed int) error {
	if len(specs) == 0 {
		return nil
	}
	topics, err := r.ensure(ctx, specs...)
	if err != nil {
		return err
	}
	others, err := r.owners.users(ctx, topics...)
	if err != nil {
		return err
	}
	own := r.state()
	for i, topic := range topics {
		err := r.addRoute(ctx, c, topic, own, others)
		if _, parks := errors.AsType[*parkError](err); err != nil && (!parks || i < needed) {
			return err
		}
	}
	return nil
}

func (r *router) addRoute(ctx context.Context, c *collection, topic broker.Topic, own checkpoint.State, others checkpoint.TopicUsers) error {
	if topic.Err != nil {
		return parkFor(checkpoint.BadTopic, topic.Err)
	}
	if err := r.checkOwner(ctx, c, topic, own, others); err != nil {
		return err
	}
	if c.Task.NeedsMarksOf(topic.Name) {
		marks, err := marksOf(r.reading.Observe(ctx), r.topics, topic.Name)
		r.reading.Passed()
		if err != nil {
			return err
		}
		c.Task.AddMarks(checkpoint.TopicMarks{Name: topic.Name, Marks: marks})
	}
	c.Claim(topic)
	c.routes[topic.Name] = newRoute(c, topic)
	return nil
}

// checkOwner keeps a document's value from giving its collection another writer's
// topic, whose keys a purge would tombstone.
func (r *router) checkOwner(ctx context.Context, c *collection, topic broker.Topic, own checkpoint.State, others checkpoint.TopicUsers) error {
	alone := c.traits.Folds && !topic.New && !own.Knows(topic.Name) && r.topicUsers(own)[topic.Name].Database == ""
	if err := others.Check(c.Namespace, topic, alone); err != nil {
		return parkFor(checkpoint.BadTopic, err)
	}
	if !alone {
		return nil
	}
	return r.owners.checkUnused(ctx, c, topic)
}
