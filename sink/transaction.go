package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/addpartitionstotxn"
	"github.com/segmentio/kafka-go/protocol/endtxn"

	"tailrace/internal/broker"
)

// Transaction is records that committed readers see together or not at all.
// One that is not committed is aborted by the next, or by Renew.
type Transaction struct {
	producer *Producer
	epoch    *epoch // nil until the first Send
	added    map[destination]bool
	err      error // what ended it
}

var errCommitted = errors.New("the transaction has been committed")

// Begin starts a transaction. The broker hears of it with the first Send.
func (p *Producer) Begin() *Transaction {
	return &Transaction{producer: p, added: map[destination]bool{}}
}

// Send is Producer.Send inside the transaction. Any error but a RefusedError ends it.
func (t *Transaction) Send(ctx context.Context, set *RecordSet) error {
	set.compressing.Wait()
	defer set.release()
	if t.err != nil || len(set.queues) == 0 {
		return t.err
	}
	err := t.send(ctx, set.queues)
	if _, refused := errors.AsType[*RefusedError](err); err != nil && !refused {
		return t.fail(err)
	}
	if t.epoch.retired.Load() {
		return t.fail(ErrAborted)
	}
	return err
}

// Commit returns nil once the coordinator has stored the decision to commit.
func (t *Transaction) Commit(ctx context.Context) error {
	switch {
	case t.err != nil:
		return t.err
	case len(t.added) == 0:
	case t.epoch.retired.Load():
		return t.fail(ErrAborted)
	default:
		if err := t.producer.endTransaction(ctx, t.epoch, true); err != nil {
			return t.fail(err)
		}
	}
	t.err = errCommitted
	return nil
}

func (t *Transaction) fail(err error) error {
	switch {
	case errors.Is(err, kafka.InvalidProducerIDMapping):
		t.err = fmt.Errorf("%w: %w", ErrFenced, err)
	case errors.Is(err, kafka.InvalidProducerEpoch), errors.Is(err, kafka.ProducerFenced):
		t.err = fmt.Errorf("%w: %w", ErrOvertaken, err)
	case endsEpoch(err):
		t.err = fmt.Errorf("%w: %w", ErrAborted, err)
	default:
		t.err = err
	}
	return t.err
}

func (t *Transaction) send(ctx context.Context, queues []*partitionQueue) error {
	if err := t.start(ctx); err != nil {
		return err
	}
	if t.epoch.retired.Load() {
		return ErrAborted
	}
	var fresh []destination
	for _, queue := range queues {
		if !t.added[queue.destination] {
			fresh = append(fresh, queue.destination)
		}
	}
	refused := refusals{}
	if err := t.add(ctx, fresh, refused); err != nil {
		return err
	}
	return (&sender{producer: t.producer, epoch: t.epoch, transactional: true, queues: queues, refused: refused}).run(ctx)
}

// start chooses the epoch. It waits for a plain Send only if it needs a new one.
func (t *Transaction) start(ctx context.Context) error {
	if t.epoch != nil {
		return nil
	}
	p := t.producer
	t.epoch = p.epoch.Load()
	if t.epoch.fitForTransaction() {
		return nil
	}
	return p.inTurn(ctx, func() error {
		err := p.prepareForTransaction(ctx)
		t.epoch = p.epoch.Load()
		return err
	})
}

// prepareForTransaction needs the turn.
func (p *Producer) prepareForTransaction(ctx context.Context) error {
	if p.epoch.Load().fitForTransaction() {
		return nil
	}
	return p.renew(ctx)
}

// add enrols partitions, except those of topics that refuse.
func (t *Transaction) add(ctx context.Context, partitions []destination, refused refusals) error {
	return broker.Retry(ctx, func() error {
		request, err := t.addRequest(ctx, partitions, refused)
		if err != nil || len(request.Topics) == 0 {
			return err
		}
		t.epoch.open.Store(true)
		reply, err := askCoordinator[*addpartitionstotxn.Response](ctx, t.producer, t.epoch, request)
		if err != nil {
			return err
		}
		for _, topic := range reply.Results {
			for _, result := range topic.Results {
				err = cmp.Or(err, t.settleAdd(destination{topic.Name, int(result.PartitionIndex)}, result.ErrorCode, refused))
			}
		}
		return stopAtEndOfEpoch(err)
	})
}

func (t *Transaction) addRequest(ctx context.Context, partitions []destination, refused refusals) (*addpartitionstotxn.Request, error) {
	byTopic := map[string][]int32{}
	for _, to := range partitions {
		if refused[to.topic] != nil {
			continue
		}
		if _, err := t.producer.client.Leader(ctx, to.topic, to.partition); broker.Terminal(err) {
			refused[to.topic] = err
			delete(byTopic, to.topic)
		} else if err != nil {
			return nil, err
		} else {
			byTopic[to.topic] = append(byTopic[to.topic], int32(to.partition))
		}
	}
	request := &addpartitionstotxn.Request{TransactionalID: t.producer.id, ProducerID: t.epoch.producerID, ProducerEpoch: t.epoch.number}
	for topic, numbers := range byTopic {
		request.Topics = append(request.Topics, addpartitionstotxn.RequestTopic{Name: topic, Partitions: numbers})
	}
	return request, nil
}

// settleAdd returns a fault unless the partition is enrolled or refused. One
// partition's fault keeps all the others out, and they are asked for again.
func (t *Transaction) settleAdd(to destination, code int16, refused refusals) error {
	const notAttempted = kafka.BrokerAuthorizationFailed // kafka-go's name for code 55
	switch kafka.Error(code) {
	case 0:
		t.added[to] = true
		return nil
	case kafka.TopicAuthorizationFailed:
		refused[to.topic] = broker.Denied("Write", "topic", to.topic)
		return nil
	case kafka.UnknownTopicOrPartition:
		t.producer.client.Reroute(to.topic)
	case notAttempted:
		return broker.Routine(errors.New("another partition could not be added to the transaction"))
	default:
	}
	return t.producer.coordinator.Fault(code)
}

// endTransaction may be repeated: the coordinator answers the same decision alike.
func (p *Producer) endTransaction(ctx context.Context, e *epoch, commit bool) error {
	request := &endtxn.Request{TransactionalID: p.id, ProducerID: e.producerID, ProducerEpoch: e.number, Committed: commit}
	err := broker.Retry(ctx, func() error {
		reply, err := askCoordinator[*endtxn.Response](ctx, p, e, request)
		if err != nil {
			return err
		}
		return stopAtEndOfEpoch(p.coordinator.Fault(reply.ErrorCode))
	})
	if err != nil {
		return fmt.Errorf("end the transaction of %q: %w", p.id, err)
	}
	e.open.Store(false)
	return nil
}

func askCoordinator[Reply protocol.Message](ctx context.Context, p *Producer, e *epoch, request protocol.Message) (Reply, error) {
	reply, err := broker.Ask[Reply](ctx, p.coordinator, request, 0)
	if errors.Is(err, broker.ErrUnanswered) {
		e.lateRequest.Store(true)
	}
	return reply, err
}

func stopAtEndOfEpoch(err error) error {
	if endsEpoch(err) {
		return backoff.Permanent(err)
	}
	return err
}
