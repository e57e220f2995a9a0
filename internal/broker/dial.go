package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
)

const tlsAlert = 0x15 // the first byte of a TLS alert record

var (
	errWantsTLS = errors.New("the broker expects TLS; set TAILRACE_KAFKA_TLS=true")
	errNotKafka = errors.New("what answers there is not a Kafka broker; check TAILRACE_KAFKA_BROKERS")
)

// dial reads the TLS files anew, so that each connection sees rotated ones.
func (s Settings) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if !s.TLS {
		return &screenedConn{Conn: conn}, nil
	}
	secured, err := s.handshake(ctx, conn, address)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &screenedConn{Conn: secured}, nil
}

func (s Settings) handshake(ctx context.Context, conn net.Conn, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	config, err := s.tlsConfig(host)
	if err != nil {
		return nil, err
	}
	secured := tls.Client(conn, config)
	err = secured.HandshakeContext(ctx)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("the broker's certificate is not trusted; it must name this host and come from an authority in TAILRACE_KAFKA_TLS_CA: %w", err)
	}
	if hungUp(err) {
		return nil, fmt.Errorf("the broker hung up on the TLS handshake; if this listener is plaintext, set TAILRACE_KAFKA_TLS=false: %w", err)
	}
	return secured, err
}

// screenedConn looks at the first byte that a peer sends. A broker's first reply
// is short, so its length starts with zero. Anything else would pass for the
// length of a huge reply.
type screenedConn struct {
	net.Conn
	screened bool
}

func (c *screenedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if c.screened || n == 0 {
		return n, err
	}
	c.screened = true
	switch into[0] {
	case 0:
		return n, err
	case tlsAlert:
		return 0, errWantsTLS
	default:
		return 0, errNotKafka
	}
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
