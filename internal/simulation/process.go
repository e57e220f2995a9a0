package simulation

import (
	"context"
	"errors"
	"hash/fnv"
	"strconv"
	"sync"
	"time"
)

var errKilled = errors.New("the process was killed")

// world is what the simulated servers share. Each request takes a time that depends
// only on the seed, the clock and its name, to the nanosecond. No two requests
// therefore act at the same instant, and a seed fixes the order of them all.
type world struct {
	seed uint64
	mu   sync.Mutex // guards both servers and every process
}

// draw returns a number below a limit that depends only on the seed, the clock and a name.
func (w *world) draw(name string, limit int) int {
	hash := fnv.New64a()
	var text [64]byte
	hash.Write(strconv.AppendInt(strconv.AppendUint(text[:0], w.seed, 16), time.Now().UnixNano(), 16))
	hash.Write([]byte(name))
	return int(hash.Sum64() >> 8 % uint64(limit))
}

// latency is mostly up to 2 ms, and now and then up to 200.
func (w *world) latency(name string) time.Duration {
	longest := 2 * time.Millisecond
	if w.draw(name+" is slow", 16) == 0 {
		longest *= 100
	}
	return time.Duration(1 + w.draw(name, int(longest)))
}

// process is one instance of the bridge, as the servers see it.
type process struct {
	world *world
	name  string
	stop  context.CancelFunc
	ended chan struct{} // closed when Run has returned
	err   error         // what it returned

	killed    bool
	killAfter int           // the requests and replies that it has left; 0 for no limit
	thawed    chan struct{} // not nil while it is frozen
	replaced  bool          // the group has given its workers to another
}

// travel is a request's way to a server that may be down until some time, or a reply's way back.
func (p *process) travel(ctx context.Context, name string, downUntil *time.Time) error {
	for {
		p.world.mu.Lock()
		killed, thawed, wait := p.killed, p.thawed, max(0, time.Until(*downUntil))
		p.world.mu.Unlock()
		if killed {
			return errKilled
		}
		if thawed != nil {
			<-thawed
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		select {
		case <-time.After(wait + p.world.latency(p.name+name)):
		case <-ctx.Done():
			return ctx.Err()
		}
		if arrived, err := p.arrive(downUntil); arrived || err != nil {
			return err
		}
	}
}

func (p *process) arrive(downUntil *time.Time) (bool, error) {
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	if p.killAfter > 0 {
		p.killAfter--
		p.killed = p.killAfter == 0
	}
	if p.killed {
		p.stop()
		return false, errKilled
	}
	return p.thawed == nil && time.Until(*downUntil) <= 0, nil
}

// call has a server act between a request and its reply. The process can die at either.
func (p *process) call(ctx context.Context, name string, downUntil *time.Time, act func() error) error {
	if err := p.travel(ctx, name, downUntil); err != nil {
		return err
	}
	p.world.mu.Lock()
	outcome := act()
	p.world.mu.Unlock()
	if err := p.travel(ctx, name+" reply", downUntil); err != nil {
		return err
	}
	return outcome
}

// yield lets the process's other goroutines finish what they do at this instant,
// so that their order does not matter.
func (p *process) yield(name string) { time.Sleep(time.Duration(1 + p.world.draw(p.name+name, 1000))) }
