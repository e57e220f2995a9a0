// Package admin serves what operators and their tools ask of a running
// instance. It shows no document and no secret, and calls nothing running
// unless its owner has lately reported progress. It reads the counts that the
// workers keep anyway, so it adds no work for a record.
package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"tailrace/internal/setting"
)

// maxBody is generous: no route reads a body, and net/http hangs up rather than drain a long one.
const maxBody = 1 << 20

// Server has the routes of one instance.
type Server struct {
	settings Settings
	version  string
	view     func() View
	history  history
	mux      *http.ServeMux
	latency  prometheus.Histogram
	// root answers those who ask for / and are no browser.
	root http.HandlerFunc
}

// New returns a server of health, metrics and the status page. Its view must
// have an Instance, do no I/O, and be safe to call at any time.
func New(settings Settings, version string, view func() View) *Server {
	s := &Server{settings: settings, version: version, view: view, mux: http.NewServeMux()}
	s.root = s.serveView
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	s.mux.HandleFunc("GET /readyz", s.serveReadiness)
	s.mux.HandleFunc("GET /status.json", s.serveView)
	s.mux.HandleFunc("/", s.serveUnknown)
	s.addMetrics()
	s.addPage()
	s.addProfiles()
	return s
}

// Start listens at once, so that a taken port is an error before any work
// begins, and serves until stop is called.
func (s *Server) Start(ctx context.Context) (stop func(), err error) {
	if s.settings.off() {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.settings.Address)
	if err != nil {
		return nil, setting.Invalid("HTTP", fmt.Errorf("%w; choose another address, or off", err))
	}
	var handler http.Handler = http.HandlerFunc(s.route)
	if listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		handler = s.refuseForeignHosts(handler)
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	sampling, cancel := context.WithCancel(context.WithoutCancel(ctx)) // the page goes on through the drain
	go s.history.follow(sampling, s.view)
	go func() { _ = server.Serve(listener) }()
	return func() {
		cancel()
		_ = server.Close()
	}, nil
}

// route ignores a final slash, as Connect does.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > maxBody {
		refuse(w, http.StatusRequestEntityTooLarge, "A request's body may have up to 1 MiB.")
		return
	}
	if r.URL.Path != "/" {
		r.URL.Path = strings.TrimSuffix(r.URL.Path, "/")
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) serveUnknown(w http.ResponseWriter, r *http.Request) {
	status := http.StatusNotFound
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); strings.HasPrefix(pattern, method) {
			status = http.StatusMethodNotAllowed
			w.Header().Add("Allow", method)
		}
	}
	refuse(w, status, fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

// refuseForeignHosts keeps out a web page whose name has been pointed at 127.0.0.1.
func (s *Server) refuseForeignHosts(next http.Handler) http.Handler {
	own, _, _ := net.SplitHostPort(s.settings.Address)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if address, _ := netip.ParseAddr(host); address.IsLoopback() || host == "" || strings.EqualFold(host, "localhost") || strings.EqualFold(host, own) {
			next.ServeHTTP(w, r)
			return
		}
		refuse(w, http.StatusForbidden, "This server listens on loopback, and answers only to localhost or a loopback address. To serve other names, set TAILRACE_HTTP to another address.")
	})
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	instance := s.view().Instance
	if len(instance.NotReady) > 0 {
		http.Error(w, strings.Join(instance.NotReady, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, strings.TrimSuffix("ready: "+instance.Standby, ": ")+"\n")
}

func (s *Server) serveView(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, s.view())
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// refuse answers with an error in Kafka Connect's form.
func refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, struct {
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}{status, message})
}
