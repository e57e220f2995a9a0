package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/produce"
)

// Silence is how long a broker may say nothing, beyond what the request asked
// it to wait, before the attempt fails.
const Silence = 5 * time.Second

// readStep is so many bytes of a reply as show that the broker is alive.
const readStep = 256 << 10

// A connection is used by one call at a time. Its deadline moves with the
// progress of a transfer, so a large one is not taken for silence.
type connection struct {
	socket   net.Conn
	clientID string
	versions versions
	nextID   int32 // the correlation id of the next request

	// mutedUntil is when the broker reads from the connection again. It enforces
	// a quota by answering at once and then ignoring the connection (KIP-219).
	mutedUntil time.Time
	released   time.Time // when it last became idle
}

// A response is a reply that has not been decoded.
type response struct {
	key     protocol.ApiKey
	version int16
	frame   []byte // with its length and correlation id
}

func (r response) body() []byte { return r.frame[8:] }

// roundTrip writes requests without waiting for their replies, which it shows to
// handle in order. It reads them into buffer, if they fit. After an error the
// connection is closed.
func (c *connection) roundTrip(ctx context.Context, requests []protocol.Message, wait time.Duration, buffer []byte, handle func(response) error) error {
	timeout := Silence + wait + c.muted()
	firstID := c.nextID
	c.nextID += int32(len(requests))
	keepOpen := context.AfterFunc(ctx, c.close)

	written := make(chan error, 1)
	go func() { written <- c.write(requests, firstID, timeout) }()
	var err error
	for i := 0; i < len(requests) && err == nil; i++ {
		buffer, err = c.readFrame(buffer, firstID+int32(i), timeout)
		if err == nil {
			err = handle(response{requests[i].ApiKey(), c.versions.choose(requests[i]), buffer})
		}
	}
	if err != nil {
		c.close()
	}
	if writeErr := <-written; errors.Is(err, net.ErrClosed) { // whichever side failed first closed the socket
		err = cmp.Or(writeErr, err)
	}
	if !keepOpen() {
		return ctx.Err()
	}
	return err
}

func (c *connection) write(requests []protocol.Message, firstID int32, timeout time.Duration) error {
	for i, request := range requests {
		err := protocol.WriteRequest(deadlineWriter{c.socket, timeout}, c.versions.choose(request), firstID+int32(i), c.clientID, request)
		if err != nil {
			c.close()
			return err
		}
	}
	return nil
}

// deadlineWriter moves the deadline for each of the library's pages, which are 64 KiB at most.
type deadlineWriter struct {
	socket  net.Conn
	timeout time.Duration
}

func (w deadlineWriter) Write(page []byte) (int, error) {
	if err := w.socket.SetDeadline(time.Now().Add(w.timeout)); err != nil {
		return 0, err
	}
	return w.socket.Write(page)
}

func (c *connection) readFrame(buffer []byte, correlationID int32, timeout time.Duration) ([]byte, error) {
	frame, err := c.read(buffer[:0], 8, timeout)
	if err != nil {
		return nil, err
	}
	size := 4 + int(int32(binary.BigEndian.Uint32(frame)))
	if size < len(frame) || int32(binary.BigEndian.Uint32(frame[4:])) != correlationID {
		return nil, errMalformed
	}
	frame = slices.Grow(frame, size-len(frame))
	for len(frame) < size && err == nil {
		frame, err = c.read(frame, min(size-len(frame), readStep), Silence)
	}
	return frame, err
}

// read appends n bytes to frame.
func (c *connection) read(frame []byte, n int, timeout time.Duration) ([]byte, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	start := len(frame)
	frame = slices.Grow(frame, n)[:start+n]
	_, err := io.ReadFull(c.socket, frame[start:])
	return frame, err
}

// decode returns a reply, and notes its throttle time. Only the quotas on bytes
// and on new partitions mute a connection for more than a second.
func (c *connection) decode(r response) (protocol.Message, error) {
	_, reply, err := protocol.ReadResponse(bytes.NewReader(r.frame), r.key, r.version)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	switch reply := reply.(type) {
	case *produce.Response:
		c.mute(reply.ThrottleTimeMs)
	case *createtopics.Response:
		c.mute(reply.ThrottleTimeMs)
	}
	return reply, nil
}

func (c *connection) mute(milliseconds int32) {
	c.mutedUntil = time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
}

// muted returns how much longer the broker ignores the connection.
func (c *connection) muted() time.Duration { return max(0, time.Until(c.mutedUntil)) }

func (c *connection) close() { _ = c.socket.Close() }

// ask is one request and its decoded reply.
func ask[Reply protocol.Message](ctx context.Context, c *connection, request protocol.Message, wait time.Duration) (reply Reply, err error) {
	err = c.roundTrip(ctx, []protocol.Message{request}, wait, nil, func(r response) error {
		decoded, err := c.decode(r)
		reply, _ = decoded.(Reply)
		return err
	})
	return reply, err
}
