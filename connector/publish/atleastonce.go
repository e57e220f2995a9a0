package publish

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

// atLeastOnce sends plain idempotent batches, while its committer stores checkpoints beside them.
type atLeastOnce struct {
	producer     Producer
	queue        *Queue
	sender       *sender
	quota        quota
	acknowledged *acknowledged
	committer    *committer
}

func (p *atLeastOnce) Run(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	sent := make(chan struct{})
	both.Go(func() error { return p.committer.run(ctx, sent) })
	both.Go(func() error {
		defer close(sent)
		return p.sendAll(ctx)
	})
	return both.Wait()
}

func (p *atLeastOnce) FencePartitions(ctx context.Context, topic string, partitions int) error {
	return p.committer.fencePartitions(ctx, topic, partitions)
}

func (p *atLeastOnce) sendAll(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case send, open := <-p.queue.sends:
			if !open {
				return p.committer.commitNow(ctx)
			}
			if err := p.sendOne(ctx, send); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (p *atLeastOnce) sendOne(ctx context.Context, send *pendingSend) error {
	defer p.queue.release(send)
	p.quota.waitUntil(ctx, p.quota.holdUntil(send)) // first, so that the lease is fresh when the records go
	if err := p.commitBefore(ctx, send); err != nil {
		return err
	}
	refusal, err := p.sender.send(ctx, send, p.producer.Send)
	refusals, refused := errors.AsType[Refusals](err)
	if err != nil && !refused {
		return err
	}
	p.sender.delivered(send)
	uncommitted := p.acknowledged.advance(send, refusals)
	urgent := send.checkpoint != nil && send.checkpoint.Urgent
	switch buffer := p.queue.budget.Size(); {
	// From half of BUFFER on, and with the commit under way, a crash would replay more than BUFFER.
	case refused || urgent && send.outcome != nil || uncommitted >= buffer/2:
		if err := p.committer.commitNow(ctx); err != nil {
			return err
		}
	case uncommitted >= buffer/4 || urgent:
		p.committer.commitSoon()
	}
	if refused {
		return refusals
	}
	p.queue.done(send, refusal)
	return nil
}

// commitBefore commits if the lease has run out, or if a send is the first to a
// topic: a handover fences only the topics that the checkpoint names.
func (p *atLeastOnce) commitBefore(ctx context.Context, send *pendingSend) error {
	needed := send.records != nil && !p.committer.holdsLease()
	for _, c := range send.counts {
		first := p.acknowledged.nameTopic(c.route)
		needed = needed || first
	}
	if !needed {
		return nil
	}
	return p.committer.commitNow(ctx)
}
