// Package admin serves what operators and their tools ask of a running
// instance. It shows no document and no secret.
package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"tailrace/internal/setting"
)

// Settings say where the server listens.
type Settings struct {
	Address string `env:"HTTP" envDefault:"127.0.0.1:8383"`
}

func (s Settings) off() bool { return strings.EqualFold(s.Address, "off") }

// Validate checks the address.
func (s Settings) Validate() error {
	_, port, err := net.SplitHostPort(s.Address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil && !s.off() {
		return setting.Blame("HTTP", fmt.Errorf("%q is neither off nor an address such as 127.0.0.1:8383", s.Address))
	}
	return nil
}

// Health serves /healthz and /readyz. notReady returns the reasons why the instance is not ready, and a note for when it is.
func Health(mux *http.ServeMux, state func() (notReady []string, note string)) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		reasons, note := state()
		if len(reasons) > 0 {
			http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, strings.TrimSuffix("ready: "+note, ": ")+"\n")
	})
}

// Serve listens at once, so that a taken port is an error before any work
// begins, and serves until stop is called.
func Serve(ctx context.Context, settings Settings, handler http.Handler) (stop func(), err error) {
	if settings.off() {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Address)
	if err != nil {
		return nil, setting.Blame("HTTP", errors.Join(err, errors.New("choose another address, or off")))
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }, nil
}
