package harness

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Match picks requests. Calls never overlap, so one may count or record what it sees.
type Match func(kmsg.Request) bool

// Produce matches produce requests that write to a topic.
func Produce(topic string) Match {
	return func(request kmsg.Request) bool {
		produce, ok := request.(*kmsg.ProduceRequest)
		return ok && slices.ContainsFunc(produce.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == topic })
	}
}

// Kind matches all requests of one kind, such as kmsg.EndTxn.
func Kind(key kmsg.Key) Match {
	return func(request kmsg.Request) bool { return request.Key() == key.Int16() }
}

// Fault is a trap for requests.
type Fault struct {
	t        testing.TB
	match    Match
	repeats  bool // catches every match until released, not only the first
	holds    bool // the request waits for Release
	hangsUp  bool // the client's connection is closed instead of answered
	discards bool // the broker never gets the request
	caught   event
	released event
	answered event
}

// DropReply lets the broker handle the next matching request, then closes the
// client's connection in place of the reply.
func (p *KafkaProxy) DropReply(match Match) *Fault { return p.arm(&Fault{match: match, hangsUp: true}) }

// Hold keeps the next matching request from the broker until Release. It is
// delivered even if its sender has died by then.
func (p *KafkaProxy) Hold(match Match) *Fault { return p.arm(&Fault{match: match, holds: true}) }

// Strand is Hold, and closes the client's connection at once, so that the
// request lands after its retry.
func (p *KafkaProxy) Strand(match Match) *Fault {
	return p.arm(&Fault{match: match, holds: true, hangsUp: true})
}

// Stall is Hold for every matching request.
func (p *KafkaProxy) Stall(match Match) *Fault {
	return p.arm(&Fault{match: match, holds: true, repeats: true})
}

// Reject closes the connection of every matching request, and keeps it from the broker.
func (p *KafkaProxy) Reject(match Match) *Fault {
	return p.arm(&Fault{match: match, discards: true, repeats: true})
}

// Rewrite lets change edit every later reply of one type, such as *kmsg.ProduceResponse.
func Rewrite[Reply kmsg.Response](p *KafkaProxy, change func(Reply)) {
	var kind Reply
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.rewrites[kmsg.Key(kind.Key())] = func(reply kmsg.Response) { change(reply.(Reply)) }
}

// Observe shows every later request to see.
func (p *KafkaProxy) Observe(see func(kmsg.Request)) {
	p.arm(&Fault{match: func(request kmsg.Request) bool { see(request); return false }})
}

func (p *KafkaProxy) arm(f *Fault) *Fault {
	f.t = p.t
	f.caught = newEvent()
	f.released = newEvent()
	f.answered = newEvent()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.faults = append(p.faults, f)
	return f
}

// trap returns the fault that catches a request, or nil.
func (p *KafkaProxy) trap(request kmsg.Request) *Fault {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, f := range p.faults {
		if !f.released.happened() && (f.repeats || !f.caught.happened()) && f.match(request) {
			f.caught.fire()
			return f
		}
	}
	return nil
}

// Await waits until a request has been caught.
func (f *Fault) Await() {
	f.t.Helper()
	f.caught.await(f.t, "no request matched the fault")
}

// CaughtWithin is Await for a request that may never come.
func (f *Fault) CaughtWithin(limit time.Duration) bool { return f.caught.within(limit) }

// Release disarms the fault. If it caught a request, Release returns once the broker has handled that.
func (f *Fault) Release() {
	f.t.Helper()
	f.released.fire()
	if f.caught.happened() {
		f.answered.await(f.t, "the broker did not answer the released request")
	}
}

// event happens once.
type event struct {
	done chan struct{}
	fire func()
}

func newEvent() event {
	done := make(chan struct{})
	return event{done: done, fire: sync.OnceFunc(func() { close(done) })}
}

func (e event) happened() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

func (e event) within(limit time.Duration) bool {
	select {
	case <-e.done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (e event) await(t testing.TB, otherwise string) {
	t.Helper()
	if !e.within(Patience) {
		t.Fatal(otherwise)
	}
}
