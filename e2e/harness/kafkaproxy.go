package harness

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/stack"
)

// KafkaProxy stands between one test's clients and a plaintext cluster. It puts
// its own addresses into the brokers' replies, so nothing bypasses it, and the
// cluster can be the shared one. Traffic passes a toxiproxy, for faults of the
// network, and then a relay, for faults of single requests.
type KafkaProxy struct {
	Brokers []string

	t        testing.TB
	fronts   map[string]*stack.Proxy // by the broker's own address
	relays   sync.WaitGroup
	accepted atomic.Int64
	mutex    sync.Mutex
	faults   []*Fault
	rewrites map[kmsg.Key]func(kmsg.Response)
}

// NewKafkaProxy starts a proxy for a cluster, all of whose brokers must be named.
func NewKafkaProxy(t testing.TB, brokers []string) *KafkaProxy {
	t.Helper()
	p := &KafkaProxy{t: t, fronts: map[string]*stack.Proxy{}, rewrites: map[kmsg.Key]func(kmsg.Response){}}
	t.Cleanup(p.relays.Wait)
	for _, broker := range brokers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		front, err := stack.StartProxy(listener.Addr().String())
		Must(t, err)
		t.Cleanup(front.Close)
		p.fronts[broker] = front
		p.Brokers = append(p.Brokers, front.Address)
		defer p.relays.Go(func() { p.accept(listener, broker) }) // once fronts is complete
	}
	return p
}

// Connections returns how many clients have opened so far.
func (p *KafkaProxy) Connections() int { return int(p.accepted.Load()) }

// Delay holds every reply back.
func (p *KafkaProxy) Delay(by time.Duration) {
	p.each(func(front *stack.Proxy) error { return front.Delay(by) })
}

// Throttle limits what each connection can send.
func (p *KafkaProxy) Throttle(kilobytesPerSecond int64) {
	p.each(func(front *stack.Proxy) error { return front.Throttle(kilobytesPerSecond) })
}

// Silence discards all traffic and closes nothing.
func (p *KafkaProxy) Silence() { p.each((*stack.Proxy).Silence) }

// Cut closes all connections and refuses new ones, as a stopped cluster does.
func (p *KafkaProxy) Cut() { p.each(func(front *stack.Proxy) error { front.Close(); return nil }) }

// Heal undoes Delay, Throttle, Silence and Cut.
func (p *KafkaProxy) Heal() { p.each((*stack.Proxy).Heal) }

func (p *KafkaProxy) each(change func(*stack.Proxy) error) {
	for _, front := range p.fronts {
		Must(p.t, change(front))
	}
}

func (p *KafkaProxy) accept(listener net.Listener, broker string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.accepted.Add(1)
		p.relays.Go(func() { p.relay(client, broker) })
	}
}

// relay passes one request at a time, which is also how a broker serves a connection.
func (p *KafkaProxy) relay(client net.Conn, address string) {
	defer client.Close()
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	defer context.AfterFunc(p.t.Context(), func() { _, _ = client.Close(), broker.Close() })()
	for err == nil {
		err = p.exchange(client, broker)
	}
}

func (p *KafkaProxy) exchange(client, broker net.Conn) error {
	frame, err := readFrame(client)
	if err != nil {
		return err
	}
	request, err := parseRequest(frame)
	if err != nil {
		return err
	}
	fault := p.trap(request)
	if fault != nil {
		defer fault.answered.fire()
		if fault.discards {
			return net.ErrClosed
		}
		p.hold(fault, client)
	}
	if err := writeFrame(broker, frame); err != nil {
		return err
	}
	frame, err = readFrame(broker)
	if err != nil {
		return err
	}
	if fault != nil && fault.hangsUp {
		return net.ErrClosed
	}
	frame, err = p.rewrite(request, frame)
	if err != nil {
		return err
	}
	return writeFrame(client, frame)
}

func (p *KafkaProxy) hold(fault *Fault, client net.Conn) {
	if !fault.holds {
		return
	}
	if fault.hangsUp {
		_ = client.Close()
	}
	select {
	case <-fault.released.done:
	case <-p.t.Context().Done():
	}
}

// rewrite changes the two replies from which clients learn where brokers are, and those that the test has asked to.
func (p *KafkaProxy) rewrite(request kmsg.Request, frame []byte) ([]byte, error) {
	key := kmsg.Key(request.Key())
	p.mutex.Lock()
	change := p.rewrites[key]
	p.mutex.Unlock()
	if change == nil && key != kmsg.Metadata && key != kmsg.FindCoordinator {
		return frame, nil
	}
	reply, body := request.ResponseKind(), kbin.Reader{Src: frame}
	body.Int32()                                       // correlation id
	if reply.IsFlexible() && key != kmsg.ApiVersions { // whose reply has the old header in every version
		kmsg.SkipTags(&body)
	}
	if err := reply.ReadFrom(body.Src); err != nil {
		return nil, err
	}
	switch reply := reply.(type) {
	case *kmsg.MetadataResponse:
		for i := range reply.Brokers {
			p.redirect(reply.Brokers[i].Host, &reply.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		p.redirect(reply.Host, &reply.Port)
		for i := range reply.Coordinators {
			p.redirect(reply.Coordinators[i].Host, &reply.Coordinators[i].Port)
		}
	}
	if change != nil {
		change(reply)
	}
	header := len(frame) - len(body.Src)
	return reply.AppendTo(frame[:header:header]), nil
}

func (p *KafkaProxy) redirect(host string, port *int32) {
	if front := p.fronts[net.JoinHostPort(host, strconv.Itoa(int(*port)))]; front != nil {
		*port = int32(netip.MustParseAddrPort(front.Address).Port())
	}
}

func parseRequest(frame []byte) (kmsg.Request, error) {
	body := kbin.Reader{Src: frame}
	request := kmsg.RequestForKey(body.Int16())
	if request == nil {
		return nil, errors.New("not a Kafka request")
	}
	request.SetVersion(body.Int16())
	body.Int32()          // correlation id
	body.NullableString() // client id
	if request.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return request, request.ReadFrom(body.Src)
}

func readFrame(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	return frame, err
}

func writeFrame(conn net.Conn, frame []byte) error {
	_, err := (&net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame}).WriteTo(conn)
	return err
}
