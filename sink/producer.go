// Package sink writes records to Kafka in order and once.
//
// A partition has up to five batches in flight, and a record keeps its producer
// id, epoch and sequence until the broker has answered for it, so no retry
// duplicates or reorders. Only Open takes a transactional id from another producer. Every
// later epoch is asked for with the current one, which the coordinator refuses
// once there is a successor.
package sink

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go/protocol/initproducerid"
	"golang.org/x/sync/semaphore"

	"tailrace/internal/broker"
)

// TransactionTimeout is how long a transaction may stay open. A crashed
// producer's holds up committed readers for that long, unless it is replaced.
const TransactionTimeout = 10 * time.Second

// Producer owns one transactional id. One Send and one transaction may run at
// the same time, on different partitions.
type Producer struct {
	client      *broker.Client
	coordinator *broker.Coordinator
	id          string
	compressor  compressor
	epoch       atomic.Pointer[epoch]
	forecast    atomic.Pointer[forecast] // from the last record set
	throttle    throttle

	// turn is held to send plain batches and to change the epoch, because a batch
	// sent again under a new epoch would not be known for a duplicate.
	turn    *semaphore.Weighted
	written map[string]bool // topics that were sent plain batches
	fenced  bool
}

// Open takes over a transactional id, and aborts its last owner's open transaction.
func Open(ctx context.Context, client *broker.Client, id string, codec Codec) (*Producer, error) {
	compressor, known := compressors[codec]
	if !known {
		return nil, fmt.Errorf("unknown codec %q", codec)
	}
	p := &Producer{
		client: client, coordinator: client.TransactionCoordinator(id), id: id, compressor: compressor,
		turn: semaphore.NewWeighted(1), written: map[string]bool{},
	}
	granted, err := p.requestEpoch(ctx, nobody)
	if err != nil {
		return nil, err
	}
	p.epoch.Store(newEpoch(granted))
	return p, nil
}

// Send writes a record set as plain idempotent batches, and returns when all of it
// is acknowledged. It retries until ctx ends. It consumes the record set.
func (p *Producer) Send(ctx context.Context, set *RecordSet) error {
	set.compressing.Wait()
	defer set.release()
	if len(set.queues) == 0 {
		return nil
	}
	return p.inTurn(ctx, func() error {
		for _, queue := range set.queues {
			p.written[queue.topic] = true
		}
		refused := refusals{}
		return broker.Retry(ctx, func() error {
			if err := p.prepareForPlain(ctx); err != nil {
				return backoff.Permanent(err)
			}
			err := (&sender{producer: p, epoch: p.epoch.Load(), queues: set.queues, refused: refused}).run(ctx)
			if endsEpoch(err) {
				return broker.Routine(err)
			}
			return backoff.Permanent(err)
		})
	})
}

// Renew waits for a Send in flight, ends any open transaction, and takes a new
// epoch. It returns ErrFenced if the producer has been replaced.
func (p *Producer) Renew(ctx context.Context) error {
	return p.inTurn(ctx, func() error { return p.renew(ctx) })
}

func (p *Producer) inTurn(ctx context.Context, act func() error) error {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.turn.Release(1)
	if p.fenced {
		return ErrFenced
	}
	err := act()
	p.fenced = errors.Is(err, ErrFenced)
	return err
}

func (p *Producer) prepareForPlain(ctx context.Context) error {
	if p.epoch.Load().retired.Load() {
		if err := p.renew(ctx); err != nil {
			return err
		}
	}
	if p.MustFencePartitions() {
		return p.fence(ctx, nil)
	}
	return nil
}

// renew needs the turn.
func (p *Producer) renew(ctx context.Context) error {
	old := p.epoch.Load()
	// First, or a transaction on the other goroutine could go on after the abort and commit its rest.
	old.retired.Store(true)
	// A coordinator that has to abort by itself may count the caller as replaced.
	if old.open.Load() {
		if err := p.endTransaction(ctx, old, false); err != nil && !endsEpoch(err) {
			return err
		}
	}
	granted, err := p.requestEpoch(ctx, old.identity)
	if err != nil {
		return err
	}
	// An expired id is granted to anybody, a replaced owner included.
	if granted.producerID != old.producerID && old.number < finalEpoch {
		return ErrFenced
	}
	p.epoch.Store(newEpoch(granted))
	return nil
}

// requestEpoch succeeds only once the last transaction's markers are written.
func (p *Producer) requestEpoch(ctx context.Context, current identity) (granted identity, err error) {
	request := &initproducerid.Request{
		TransactionalID: p.id, TransactionTimeoutMs: int32(TransactionTimeout.Milliseconds()),
		ProducerID: current.producerID, ProducerEpoch: current.number,
	}
	err = broker.Retry(ctx, func() error {
		reply, err := broker.Ask[*initproducerid.Response](ctx, p.coordinator, request, 0)
		if err != nil {
			return err
		}
		granted = identity{reply.ProducerID, reply.ProducerEpoch}
		err = p.coordinator.Fault(reply.ErrorCode)
		if endsEpoch(err) && current != nobody {
			return backoff.Permanent(ErrFenced)
		}
		return err
	})
	if err != nil {
		return nobody, fmt.Errorf("take an epoch of transactional id %q: %w", p.id, err)
	}
	return granted, nil
}
