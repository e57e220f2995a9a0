package broker

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

const (
	correlationID = 0x7a11    // a connection carries one request at a time
	readStep      = 256 << 10 // so many bytes of a reply show that the broker is alive
)

var errSilent = errors.New("no answer in time; the broker is overloaded or the network drops packets")

// newestVersions holds back the requests whose later versions kafka-go gets
// wrong (it swaps two fields of the Heartbeat and LeaveGroup replies, so that
// errors read as success) or which this package decodes itself.
var newestVersions = map[protocol.ApiKey]int16{
	protocol.Fetch:      10,
	protocol.JoinGroup:  5,
	protocol.SyncGroup:  3,
	protocol.Heartbeat:  0,
	protocol.LeaveGroup: 0,
}

// An exchange is one request and its reply. As a protocol.RawExchanger it borrows
// a connection from the transport, which by itself would go on reading the
// request after a cancellation, and has only a fixed deadline where a large
// transfer needs one that moves with its progress.
type exchange struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	clientID string
	request  protocol.Message
	wait     time.Duration

	mu      sync.Mutex // held while the transport's goroutine uses the fields below
	version int16
	conn    io.ReadWriter
	begun   bool
	frame   []byte // the reply, with its length and correlation id
}

func newExchange(ctx context.Context, clientID string, request protocol.Message, wait time.Duration, buffer []byte) *exchange {
	e := &exchange{clientID: clientID, request: request, wait: wait, frame: buffer}
	e.ctx, e.cancel = context.WithCancelCause(ctx)
	e.watchdog = time.AfterFunc(Silence, func() { e.cancel(errSilent) })
	return e
}

// finish returns once nothing uses the request any more, and reports whether the watchdog fired.
func (e *exchange) finish() (silent bool) {
	e.cancel(nil)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.watchdog.Stop()
	return errors.Is(context.Cause(e.ctx), errSilent)
}

func (e *exchange) ApiKey() protocol.ApiKey { return e.request.ApiKey() }

func (e *exchange) Required(negotiated map[protocol.ApiKey]int16) bool {
	e.version = negotiated[e.ApiKey()]
	if newest, capped := newestVersions[e.ApiKey()]; capped {
		e.version = min(e.version, newest)
	}
	if _, ours := e.request.(*idRequest); ours {
		e.version = idVersion
	}
	return true
}

func (e *exchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.ctx.Err(); err != nil {
		return nil, err
	}
	e.conn, e.begun = conn, true
	keep := context.AfterFunc(e.ctx, func() { _ = conn.(io.Closer).Close() })
	err := protocol.WriteRequest(e, e.version, correlationID, e.clientID, e.request)
	if err == nil {
		err = e.readReply()
	}
	if !keep() {
		return nil, e.ctx.Err()
	}
	return e, err
}

// Write passes on one of the library's pages, which are 64 KiB at most.
func (e *exchange) Write(page []byte) (int, error) {
	e.watchdog.Reset(Silence + e.wait)
	return e.conn.Write(page)
}

func (e *exchange) readReply() error {
	e.frame = e.frame[:0]
	if err := e.read(8, Silence+e.wait); err != nil {
		return err
	}
	size := 4 + int(int32(binary.BigEndian.Uint32(e.frame)))
	if size < len(e.frame) || binary.BigEndian.Uint32(e.frame[4:]) != correlationID {
		return fmt.Errorf("malformed reply to %s", e.ApiKey())
	}
	e.frame = slices.Grow(e.frame, size-len(e.frame))
	for len(e.frame) < size {
		if err := e.read(min(size-len(e.frame), readStep), Silence); err != nil {
			return err
		}
	}
	return nil
}

func (e *exchange) read(n int, patience time.Duration) error {
	e.watchdog.Reset(patience)
	start := len(e.frame)
	e.frame = slices.Grow(e.frame, n)[:start+n]
	_, err := io.ReadFull(e.conn, e.frame[start:])
	return err
}

func (e *exchange) decode() (protocol.Message, error) {
	_, reply, err := protocol.ReadResponse(bytes.NewReader(e.frame), e.ApiKey(), e.version)
	return reply, err
}

// body returns the reply after its correlation id.
func (e *exchange) body() []byte { return e.frame[8:] }
