package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"tailrace/internal/broker"
	"tailrace/sink"
)

// All records go to one partition, so that they are read in the order of their commits.
const partition = 0

// ErrUnusable marks a fault in the checkpoint topic that needs an operator.
var ErrUnusable = errors.New("the checkpoints cannot be used")

// Store is one connector's view of the checkpoint topic, safe for concurrent use.
type Store struct {
	client *broker.Client
	prefix []byte
	topic  sink.Topic

	reading chan struct{} // held by the Load that is scanning, so that the others find its work done

	mu         sync.Mutex
	next       int64             // offset
	undecoded  map[string][]byte // the latest value of each key that state does not show yet
	unreadable map[string]error
	state      State
}

// NewStore returns the store of a connector. It does no I/O.
func NewStore(client *broker.Client, topic, connector string) *Store {
	return &Store{client: client, prefix: []byte(connector + "/"), topic: sink.Topic{Name: topic, MaxBytes: 512 << 10},
		reading: make(chan struct{}, 1), undecoded: map[string][]byte{}, unreadable: map[string]error{}, state: NewState()}
}

// Prepare creates the topic if it is missing, and checks that it keeps the
// latest record of every key for ever.
func (s *Store) Prepare(ctx context.Context) error {
	// Small segments let the broker compact soon, and so keep a start quick.
	spec := broker.TopicSpec{Name: s.topic.Name, Partitions: 1, Compacted: true, Config: map[string]string{"segment.bytes": "8388608"}}
	topics, err := s.client.Ensure(ctx, spec)
	if err == nil && topics[0].Err != nil { // hosted clusters have their own minimum
		spec.Config = nil
		topics, err = s.client.Ensure(ctx, spec)
	}
	if err != nil {
		return fmt.Errorf("create the checkpoint topic: %w", err)
	}
	return CheckTopic(topics[0])
}

// CheckTopic returns why a topic cannot hold checkpoints, if it cannot.
func CheckTopic(topic broker.Topic) error {
	switch {
	case topic.Err != nil:
		return fmt.Errorf("%w: %w", ErrUnusable, topic.Err)
	case topic.CleanupPolicy == "":
		return fmt.Errorf("%w: the settings of topic %s cannot be read: grant the ACL DescribeConfigs on it", ErrUnusable, topic.Name)
	case topic.CleanupPolicy != "compact":
		return fmt.Errorf("%w: topic %s has cleanup.policy=%s, under which Kafka deletes positions; mend it with: "+
			"kafka-configs.sh --bootstrap-server BROKER --alter --entity-type topics --entity-name %[2]s --add-config cleanup.policy=compact",
			ErrUnusable, topic.Name, topic.CleanupPolicy)
	}
	return nil
}

// Exists reports whether the topic exists, for commands that create nothing.
func (s *Store) Exists(ctx context.Context) (bool, error) {
	topics, err := s.client.Describe(ctx, s.topic.Name)
	if err != nil || errors.Is(topics[0].Err, broker.ErrNoTopic) {
		return false, err
	}
	return true, topics[0].Err
}

// Load returns the state with everything committed before the call. It waits
// for transactions that are open.
func (s *Store) Load(ctx context.Context) (State, error) {
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return State{}, ctx.Err()
	}
	spans, err := s.client.Spans(ctx, s.topic.Name)
	if err == nil {
		end := spans[partition].End
		err = s.client.Scan(ctx, s.topic.Name, partition, s.offset(), end, func(record *broker.Record) error {
			s.take(record)
			return nil
		})
		if err == nil {
			s.advance(end)
		}
	}
	if err != nil {
		return State{}, fmt.Errorf("read the checkpoint topic: %w", err)
	}
	return s.Latest()
}

// Follow keeps Latest and Signals up to date until ctx ends.
func (s *Store) Follow(ctx context.Context) {
	for ctx.Err() == nil {
		records, next, err := s.client.Fetch(ctx, s.topic.Name, partition, s.offset(), 1<<20, 2*time.Second)
		for i := range records {
			s.take(&records[i])
		}
		var outside *broker.OutOfRangeError
		switch {
		case err == nil:
			s.advance(next)
			pause(ctx, 100*time.Millisecond) // exactly-once commits far more often than anyone need look
		case errors.As(err, &outside) && s.offset() < outside.Start:
			s.advance(outside.Start)
		default:
			pause(ctx, time.Second) // the workers' own commits report what is wrong
		}
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// Latest returns the state as far as it has been read. With an error, it is
// the state without the records that cannot be understood.
func (s *Store) Latest() (State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decode()
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(s.unreadable)) {
		faults = append(faults, fmt.Errorf("%w: the record %s%s in topic %s is unreadable: %w; "+
			"restore positions with `tailrace checkpoints import`, or give them up with `tailrace checkpoints reset`",
			ErrUnusable, s.prefix, key, s.topic.Name, s.unreadable[key]))
	}
	return s.state.clone(), errors.Join(faults...)
}

// Signals returns what operators want, as far as it has been read.
func (s *Store) Signals() (Control, map[string]Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decode()
	return s.state.Control, maps.Clone(s.state.Requests)
}

// Records returns the records that make changes.
func (s *Store) Records(changes Changes) *sink.RecordSet {
	parcel := sink.NewRecordSet()
	changes.encode(func(key string, value []byte) { s.add(parcel, key, value) })
	return parcel
}

// Replacing returns the records that make changes after deleting every unreadable record.
func (s *Store) Replacing(changes Changes) *sink.RecordSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	parcel := sink.NewRecordSet()
	for key := range s.unreadable {
		s.add(parcel, key, nil)
	}
	changes.encode(func(key string, value []byte) { s.add(parcel, key, value) })
	return parcel
}

func (s *Store) add(parcel *sink.RecordSet, key string, value []byte) {
	parcel.Add(&s.topic, partition, slices.Concat(s.prefix, []byte(key)), value, nil)
}

func (s *Store) offset() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next
}

func (s *Store) advance(next int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = max(s.next, next)
}

func (s *Store) take(record *broker.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if record.Offset < s.next { // Load and Follow can read the same stretch
		return
	}
	s.next = record.Offset + 1
	if key, ours := bytes.CutPrefix(record.Key, s.prefix); ours {
		s.undecoded[string(key)] = bytes.Clone(record.Value)
	}
}

func (s *Store) decode() {
	for key, value := range s.undecoded {
		delete(s.unreadable, key)
		if err := s.state.apply(key, value); err != nil {
			s.unreadable[key] = err
		}
	}
	clear(s.undecoded)
}

// Commit writes a parcel of records in one transaction.
func Commit(ctx context.Context, producer *sink.Producer, parcel *sink.RecordSet) error {
	transaction := producer.Begin()
	if err := transaction.Send(ctx, parcel); err != nil {
		return err
	}
	return transaction.Commit(ctx)
}
