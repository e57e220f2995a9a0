package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"tailrace/internal/broker"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

const (
	// All records go to one partition, so that they are read in the order of their commits.
	partition = 0
	// checkEvery is how often Follow makes sure that the topic is still the one that it has read.
	checkEvery = 5 * time.Second
)

// ErrUnusable marks a fault in the checkpoint topic that needs an operator.
var ErrUnusable = errors.New("the checkpoints cannot be used")

// Store is one connector's view of the checkpoint topic, safe for concurrent use.
type Store struct {
	// Replicas and Config, if set before Prepare, are for a topic that it creates.
	Replicas int
	Config   broker.TopicConfig

	client *broker.Client
	topic  sink.Topic
	planID string // a transactional id that the connector may use

	reading chan struct{} // held by the Load that is scanning, so that the others find its work done

	mu   sync.Mutex
	view *view
}

// NewStore returns the store of a connector. It does no I/O.
func NewStore(client *broker.Client, topic, connector string) *Store {
	return &Store{client: client, topic: sink.Topic{Name: topic, MaxBytes: 512 << 10}, planID: TransactionalID(connector, PlanRole),
		reading: make(chan struct{}, 1), view: newView(connector)}
}

// Load returns the state with everything committed before the call. It waits
// for transactions that are open.
func (s *Store) Load(ctx context.Context) (State, error) {
	if err := s.catchUp(ctx); err != nil {
		return State{}, fmt.Errorf("read the checkpoint topic: %w", err)
	}
	return s.Latest()
}

// catchUp reads to the log's end. It starts again if the topic is not the one that was read, or has lost records.
func (s *Store) catchUp(ctx context.Context) error {
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	log, next := s.position()
	spans, err := s.client.Spans(ctx, s.topic.Name)
	if err != nil {
		return err
	}
	id, err := s.client.TopicID(ctx, s.topic.Name)
	if err != nil {
		return err
	}
	span := spans[partition]
	if !log.complete || span.End < next || id != log.topicID {
		return s.readAnew(ctx, id, span, 0)
	}
	err = s.client.Scan(ctx, s.topic.Name, partition, next, span.End, func(record *broker.Record) error {
		s.take(log, record.Offset+1, *record)
		return nil
	})
	if err != nil {
		return err
	}
	s.take(log, span.End)
	if s.deletedBefore(span.Start) {
		return s.readAnew(ctx, id, span, span.End)
	}
	return nil
}

func (s *Store) readAnew(ctx context.Context, topicID string, span broker.Span, lostAt int64) error {
	log := newCompactedLog(topicID)
	if err := (logScan{source: s.client, topic: s.topic.Name, span: span, log: log}).run(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.replace(log, lostAt)
	return nil
}

// Follow keeps Latest and Signals up to date until ctx ends. The workers' own commits report what goes wrong.
func (s *Store) Follow(ctx context.Context) {
	for ctx.Err() == nil {
		// It gives up at the first failure, so that a Load behind it takes over and reports the cause.
		checking, giveUp := context.WithCancelCause(ctx)
		err := s.catchUp(broker.WithObserver(checking, giveUp))
		giveUp(nil)
		for checked := time.Now(); err == nil && time.Since(checked) < checkEvery; {
			err = s.fetch(ctx)
			supervise.Sleep(ctx, Interval/10) // exactly-once commits far more often than anyone need look
		}
		if err != nil {
			supervise.Sleep(ctx, Interval)
		}
	}
}

func (s *Store) fetch(ctx context.Context) error {
	log, from := s.position()
	records, next, err := s.client.Fetch(ctx, s.topic.Name, partition, from, 1<<20, 2*time.Second)
	s.take(log, next, records...)
	return err
}

// Latest returns the state as far as it has been read. With an error, it is
// the state without the records that cannot be understood.
func (s *Store) Latest() (State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.view.current()
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(s.view.unreadable)) {
		faults = append(faults, fmt.Errorf("%w: the record %s%s in topic %s is unreadable: %w; "+
			"restore positions with `tailrace checkpoints import`, or give them up with `tailrace checkpoints reset`",
			ErrUnusable, s.view.prefix, key, s.topic.Name, s.view.unreadable[key]))
	}
	return state.Clone(), errors.Join(faults...)
}

// Signals returns what operators want, as far as it has been read.
func (s *Store) Signals() (Control, map[string]Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.view.current()
	return state.Control, maps.Clone(state.Requests)
}

// Records returns the records that make changes. Those that end a handover also
// store again what the topic has lost, and now and then an index goes along.
func (s *Store) Records(changes Changes) *sink.RecordSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	set := sink.NewRecordSet()
	if index := s.view.log.indexIfDue(); index != nil && s.topic.Fits([]byte(indexKey), index, nil) {
		set.Add(&s.topic, partition, []byte(indexKey), index, nil)
	}
	if changes.Plan != nil && changes.Plan.Ready {
		for key, value := range s.view.lost {
			if key != planKind {
				s.add(set, key, value)
			}
		}
	}
	changes.encode(func(key string, value []byte) { s.add(set, key, value) })
	return set
}

// Replacing returns the records that make changes after deleting every unreadable record.
func (s *Store) Replacing(changes Changes) *sink.RecordSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	set := sink.NewRecordSet()
	for key := range s.view.unreadable {
		s.add(set, key, nil)
	}
	changes.encode(func(key string, value []byte) { s.add(set, key, value) })
	return set
}

func (s *Store) add(set *sink.RecordSet, key string, value []byte) {
	set.Add(&s.topic, partition, []byte(s.view.prefix+key), value, nil)
}

// position returns the log that is being read, and the offset to read next.
func (s *Store) position() (*compactedLog, int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view.log, s.view.log.next
}

// take adds the records up to an offset, unless the log that they were read for has been replaced.
func (s *Store) take(log *compactedLog, next int64, records ...broker.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if log != s.view.log {
		return
	}
	for i := range records {
		s.view.append(&records[i])
	}
	log.next = max(log.next, next)
}

func (s *Store) deletedBefore(start int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view.deletedBefore(start)
}

// Commit writes a set of records in one transaction.
func Commit(ctx context.Context, producer *sink.Producer, set *sink.RecordSet) error {
	transaction := producer.Begin()
	if err := transaction.Send(ctx, set); err != nil {
		return err
	}
	return transaction.Commit(ctx)
}
