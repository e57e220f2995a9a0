package harness

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tailrace/e2e/stack"
)

// Bridge is one run of the binary. Kill, Pause, Resume, Signal, Running and Log
// (its standard error) come from the process.
type Bridge struct {
	*stack.Process
	URL string // of its HTTP server

	t testing.TB
}

// Result is what a finished command left.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run starts "tailrace run" and waits until it is ready. The settings add to
// the scenario's, for this run only.
func (s *Scenario) Run(settings ...string) *Bridge {
	s.T.Helper()
	bridge := s.Start(settings...)
	bridge.AwaitReady()
	return bridge
}

// Start is Run without the wait.
func (s *Scenario) Start(settings ...string) *Bridge {
	s.T.Helper()
	return s.Launch(settings, "run")
}

// Command runs the binary with these arguments to its end.
func (s *Scenario) Command(args ...string) Result {
	s.T.Helper()
	return s.Launch(nil, args...).Wait()
}

// Launch starts the binary with any arguments and further settings.
func (s *Scenario) Launch(settings []string, args ...string) *Bridge {
	s.T.Helper()
	process, url := stack.Product(s.binary(), s.T.TempDir(), slices.Concat(s.settings, settings), args...)
	// The bridge encodes on several cores only where it has more than two, as most of its users do.
	process.Env = slices.Concat(process.Env, []string{"GORACE=atexit_sleep_ms=0", "GOMAXPROCS=3"}, s.Env)
	s.requireAny(process.Env, "MONGO_URI", "MONGO_URI_FILE", "APPLY_URI", "APPLY_URI_FILE")
	s.requireAny(process.Env, "KAFKA_BROKERS")
	s.requireAny(process.Env, "HTTP")
	b := &Bridge{t: s.T, Process: process, URL: url}
	Must(s.T, b.Launch())
	s.T.Cleanup(b.finish)
	return b
}

func (s *Scenario) binary() string {
	if s.withoutRace {
		return obtain(s.T, plainBinary)
	}
	return Binary(s.T)
}

// requireAny keeps the binary from its default addresses, which are not the test's.
func (s *Scenario) requireAny(env []string, names ...string) {
	s.T.Helper()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if name, ours := strings.CutPrefix(name, "TAILRACE_"); ours && slices.Contains(names, name) && strings.TrimSpace(value) != "" {
			return
		}
	}
	s.T.Fatalf("without %s the binary would use an address that is not this test's", names[0])
}

func (b *Bridge) finish() {
	b.Kill()
	log := b.Log()
	for _, crash := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if at := strings.Index("\n"+log, crash); at >= 0 {
			b.t.Errorf("tailrace %s crashed or raced:\n%.8000s", b.Command[1:], log[at:])
		}
	}
	if b.t.Failed() {
		b.t.Logf("tailrace %s (pid %d) logged:\n%s", b.Command[1:], b.PID(), b.LogTail(40))
	}
}

// Until waits for check to pass, and fails at once if the binary exits first.
func (b *Bridge) Until(what string, check func() error) {
	b.t.Helper()
	Eventually(b.t, what, func() error {
		b.t.Helper()
		running, err := b.Running(), check()
		if err != nil && !running {
			b.t.Fatalf("tailrace ended (%s) before %s: %v", b.State(), what, err)
		}
		return err
	})
}

// AwaitReady waits until /readyz answers 200.
func (b *Bridge) AwaitReady() {
	b.t.Helper()
	b.AwaitAnswer("/readyz", http.StatusOK)
}

// AwaitAnswer waits until a path answers with this status and all these texts, and returns the body.
func (b *Bridge) AwaitAnswer(path string, status int, texts ...string) (body string) {
	b.t.Helper()
	b.Until(fmt.Sprintf("%s answers %d %q", path, status, texts), func() (err error) {
		var got int
		got, body, err = b.request(http.MethodGet, path, "", nil)
		if err == nil && (got != status || !containsAll(body, texts)) {
			return fmt.Errorf("it answers %d %s", got, body)
		}
		return err
	})
	return body
}

// AwaitLog waits for one line of the log that has all these texts, and returns it.
func (b *Bridge) AwaitLog(texts ...string) (found string) {
	b.t.Helper()
	b.Until(fmt.Sprintf("it logs %q", texts), func() error {
		for found = range strings.Lines(b.Log()) {
			if containsAll(found, texts) {
				return nil
			}
		}
		return fmt.Errorf("the last line is %s", found)
	})
	return found
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// Stop sends SIGTERM and requires exit status 0.
func (b *Bridge) Stop() {
	b.t.Helper()
	b.Signal(syscall.SIGTERM)
	if b.Wait().Code != 0 {
		b.t.Fatalf("after SIGTERM tailrace ended with %s", b.State())
	}
}

// Wait waits for the binary to exit.
func (b *Bridge) Wait() Result {
	b.t.Helper()
	select {
	case <-b.Exited():
	case <-time.After(Patience):
		b.t.Fatalf("tailrace %s does not exit", b.Command[1:])
	}
	return Result{Code: b.State().ExitCode(), Stdout: b.Stdout(), Stderr: b.Log()}
}

// Stdout returns what the binary has printed so far.
func (b *Bridge) Stdout() string {
	b.t.Helper()
	text, err := os.ReadFile(b.OutFile)
	Must(b.t, err)
	return string(text)
}

// Get returns the status and body of a path.
func (b *Bridge) Get(path string) (int, string) {
	b.t.Helper()
	return b.Request(http.MethodGet, path, "", nil)
}

// Request is Get for any method, body and headers.
func (b *Bridge) Request(method, path, body string, header http.Header) (int, string) {
	b.t.Helper()
	status, reply, err := b.request(method, path, body, header)
	Must(b.t, err)
	return status, reply
}

func (b *Bridge) request(method, path, body string, header http.Header) (int, string, error) {
	ctx, cancel := context.WithTimeout(b.t.Context(), Patience)
	defer cancel()
	return stack.Request(ctx, method, b.URL+path, body, header)
}

// Metric sums the samples of a metric whose lines have all these texts, such as `op="insert"`.
func (b *Bridge) Metric(name string, labels ...string) (sum float64) {
	b.t.Helper()
	_, page := b.Get("/metrics")
	for line := range strings.Lines(page) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && containsAll(line, labels) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			Must(b.t, err)
			sum += value
		}
	}
	return sum
}

// PeakRSS returns the most bytes that the running binary has held. See WithoutRace.
func (b *Bridge) PeakRSS() int64 {
	b.t.Helper()
	return obtain(b.t, b.Usage).PeakRSS
}
