package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// idleTimeout is below the four minutes after which cloud load balancers forget a connection without a word.
	idleTimeout = 2 * time.Minute
	// checkTimeout is how long an idle connection has to show that it still works.
	checkTimeout = 500 * time.Millisecond
	// briefMute is a throttle time that is better waited out than avoided with another connection.
	briefMute = 250 * time.Millisecond
)

// A pool is the connections to one address. A failure closes the connection
// that had it and no other, because some brokers accept only a few a second.
//
// kafka-go's transport cannot serve here: it drops all connections or none,
// hands out those that a quota has muted, and keeps one request in flight on each.
type pool struct {
	address string
	client  *Client

	mu       sync.Mutex
	idle     []*connection // the most recently used last
	failedAt time.Time     // of the latest failure
	failing  bool          // nothing has succeeded since
	closed   bool
}

// use lends a connection to one call, and names the cause if that fails.
func (p *pool) use(ctx context.Context, call func(*connection) error) error {
	conn, err := p.take(ctx)
	if err != nil {
		return p.failed(ctx, err)
	}
	if err := call(conn); err != nil {
		conn.close()
		return p.failed(ctx, unanswered(err))
	}
	p.release(conn)
	return nil
}

// take returns an idle connection, or else a new one. One that has been idle
// since before a failure may have died with it, and is tried out first.
func (p *pool) take(ctx context.Context) (*connection, error) {
	for ctx.Err() == nil {
		conn, suspect := p.takeIdle()
		if conn == nil {
			return p.client.connect(ctx, p.address)
		}
		if !suspect {
			return conn, nil
		}
		checking, cancel := context.WithTimeout(ctx, checkTimeout+conn.muted())
		_, err := conn.metadata(checking, []string{})
		cancel()
		if err == nil {
			return conn, nil
		}
		conn.close()
		if errors.Is(err, context.DeadlineExceeded) { // waiting for each of the others would take too long
			p.closeIdle()
		}
	}
	return nil, ctx.Err()
}

func (p *pool) takeIdle() (conn *connection, suspect bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].released) > idleTimeout {
		p.idle[0].close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	for _, acceptable := range []time.Duration{0, briefMute} {
		for i, conn := range slices.Backward(p.idle) {
			if conn.muted() <= acceptable {
				p.idle = slices.Delete(p.idle, i, i+1)
				return conn, conn.released.Before(p.failedAt)
			}
		}
	}
	return nil, false
}

func (p *pool) release(conn *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failing = false
	if p.closed {
		conn.close()
		return
	}
	conn.released = time.Now()
	p.idle = append(p.idle, conn)
}

func (p *pool) failed(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.failedAt = time.Now()
		p.failing = true
	}
	return fmt.Errorf("broker %s: %w", p.address, err)
}

// lastFailure is zero if a call has succeeded since.
func (p *pool) lastFailure() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.failing {
		return time.Time{}
	}
	return p.failedAt
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		conn.close()
	}
	p.idle = nil
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}
