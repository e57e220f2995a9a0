package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// Adopt gives a collection the topic that it was refused, and returns the topic's name.
// The connectors that had it are fenced, and are refused it from then on.
func (a *Admin) Adopt(ctx context.Context, namespace change.Namespace) (string, error) {
	record, err := a.Watched(ctx, namespace)
	if err != nil {
		return "", err
	}
	if record.Parked == nil || record.Parked.Topic == "" {
		return "", fmt.Errorf("%s is not parked at another writer's topic, so there is nothing to adopt", namespace)
	}
	topics, err := a.client.Lookup(ctx, record.Parked.Topic)
	if err != nil {
		return "", err
	}
	topic := topics[0]
	if topic.Err != nil {
		return "", topic.Err
	}
	users, err := a.TopicUsers(ctx, topic.Name)
	if err != nil {
		return "", err
	}
	for _, user := range users {
		if user.Record.Owns(topic) || user.Record.publishesTo(topic) {
			other := NewAdmin(a.client, a.topic.Name, user.Connector, a.codec)
			if err := other.release(ctx, user, topic); err != nil {
				return "", fmt.Errorf("take topic %s from %s: %w", topic.Name, user.Connector, err)
			}
		}
	}
	return topic.Name, a.editCollection(ctx, namespace, func(record *Collection) {
		record.Owned = WithClaim(record.Owned, topic)
		record.Parked = nil
	})
}

// WithClaim returns a copy of a collection's claims with one more.
func WithClaim(owned map[string]string, topic broker.Topic) map[string]string {
	claims := map[string]string{}
	maps.Copy(claims, owned)
	claims[topic.Name] = topic.ID
	return claims
}

// WithoutClaim returns a copy of a collection's claims without that to a topic.
func WithoutClaim(owned map[string]string, topic string) map[string]string {
	claims := maps.Clone(owned)
	delete(claims, topic)
	return claims
}

// release takes a topic from one of the connector's collections, unless that is being published there.
func (a *Admin) release(ctx context.Context, user TopicUser, topic broker.Topic) error {
	if user.Record.publishesTo(topic) && user.Record.Worker != "" && user.Record.Parked == nil {
		if err := a.RequireStopped(ctx); err != nil {
			return fmt.Errorf("%w, or take %s out of its TAILRACE_WATCH", err, user.Namespace)
		}
	}
	return a.editCollection(ctx, user.Namespace, func(record *Collection) {
		record.Owned = WithoutClaim(record.Owned, topic.Name)
		if record.Topic != topic.Name {
			return
		}
		// Whichever topic it gets next must be filled.
		record.Topic = ""
		record.TopicID = ""
		record.Partitions = nil
		record.Copy = &Copy{}
		record.Purge = &Purge{}
		record.Gap = true
	})
}

// editCollection fences the workers and changes one record. Instances that are running then start from it.
func (a *Admin) editCollection(ctx context.Context, namespace change.Namespace, edit func(*Collection)) error {
	return a.HandOver(ctx, func(old State) (Changes, error) {
		changes := NewChanges()
		record, found := old.Collections[namespace]
		if !found {
			return changes, errors.New(namespace.String() + " has no checkpoint")
		}
		edit(&record)
		changes.Collections[namespace] = &record
		return changes, nil
	})
}
