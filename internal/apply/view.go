package apply

import (
	"context"
	"time"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// topicLog is what Kafka said of a topic at one time.
type topicLog struct {
	name  string
	asOf  time.Time
	id    string        // Kafka's
	spans []broker.Span // none if the topic does not exist yet
	// deleteRetention is how long a tombstone lasts, or 0 if it does for ever.
	deleteRetention time.Duration
	configHidden    bool // the Kafka user may not read the topic's settings
}

func (l *topicLog) describe(ctx context.Context, kafka *broker.Client) (err error) {
	l.id, err = kafka.TopicID(ctx, l.name)
	if err != nil {
		return err
	}
	l.spans, err = kafka.Spans(ctx, l.name)
	if err != nil {
		return err
	}
	return l.readDeleteRetention(ctx, kafka)
}

// holds reports whether a partition's stored offset is one of the present log.
func (l topicLog) holds(partition int, p progress) bool {
	span := l.spans[partition]
	return span.Start <= p.Offset && p.Offset <= span.End && (p.TopicID == "" || p.TopicID == l.id)
}

// hasMore reports whether any partition has offsets that are yet to be applied.
func (l topicLog) hasMore(partitions []progress) bool {
	for i, p := range partitions {
		if p.Offset < l.spans[i].End {
			return true
		}
	}
	return false
}

// A topicView is a topic and its collections as a session found them. Nothing in
// it changes: whatever would change it ends the session.
type topicView struct {
	topic       topicLog
	audited     bool
	state       topicState
	collections map[change.Namespace]*collection // those of the state, by source
	kinds       map[*collection]kind             // which spares looking at the options for each record
	pending     pendingCommands                  // of earlier sessions
}
