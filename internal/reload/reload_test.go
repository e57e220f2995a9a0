package reload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"tailrace/internal/config"
	"tailrace/internal/setting"
	"tailrace/internal/supervise"
)

// fixture runs services that note what becomes of them. Each is known by what it watches.
type fixture struct {
	t       *testing.T
	path    string
	signals chan os.Signal
	process supervise.Process

	mu       sync.Mutex
	events   []string
	checkErr error
}

type service struct {
	fixture *fixture
	watch   string
}

func (s service) Check(context.Context) error {
	s.fixture.mu.Lock()
	defer s.fixture.mu.Unlock()
	return s.fixture.checkErr
}

func (s service) Run(ctx context.Context) error {
	s.note("start")
	if s.watch == "a.fails" {
		return setting.Invalid("WATCH", errors.New("found out late"))
	}
	<-ctx.Done()
	time.Sleep(time.Millisecond) // the drain
	s.note("stop")
	return nil
}

func (service) Close() {}

func (s service) note(event string) {
	s.fixture.mu.Lock()
	defer s.fixture.mu.Unlock()
	s.fixture.events = append(s.fixture.events, event+" "+s.watch)
}

const first = "name: n\nwatch: a.b\n"

func withRunner(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, path: filepath.Join(t.TempDir(), "t.yaml"), signals: make(chan os.Signal, 1)}
		f.write(first)
		runner, err := New(Source{Path: f.path, Text: []byte(first), Signals: f.signals}, &f.process, func(settings config.Config) (service, error) {
			return service{f, settings.Connector.Watch.String()}, settings.ForRun()
		})
		f.must(err)
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- runner.Run(ctx, func(*Version[service]) {}) }()
		defer func() {
			stop()
			f.must(<-ended)
		}()
		f.after(0, "start a.b", "")
		test(f)
	})
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) write(text string) { f.must(os.WriteFile(f.path, []byte(text), 0o600)) }

func (f *fixture) failChecks(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkErr = err
}

// after waits, and requires what has happened since the last call, and a part of the refusal.
func (f *fixture) after(wait time.Duration, events, refusal string) {
	f.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got, cause := strings.Join(f.events, ", "), f.process.Refusal(); got != events || !strings.Contains(cause, refusal) || (cause == "") != (refusal == "") {
		f.t.Fatalf("got %q and %q, want %q and %q", got, cause, events, refusal)
	}
	f.events = nil
}

func TestNextVersionStartsOnlyWhenTheLastHasStopped(t *testing.T) {
	withRunner(t, func(f *fixture) {
		f.write("name: n\nwatch: a.c\n")
		f.after(3*time.Second, "stop a.b, start a.c", "")
		f.write("# A comment.\nNAME: n\nwatch: [a.c]\n")
		f.after(time.Minute, "", "")
		f.signals <- syscall.SIGHUP
		f.after(2*time.Millisecond, "stop a.c, start a.c", "")
	})
}

func TestHalfWrittenFileIsNotTakenUp(t *testing.T) {
	withRunner(t, func(f *fixture) {
		const whole = "name: n\nwatch:\n- a.b\n- a.users\nfields_mask: email\n"
		for length := range len(whole) {
			f.write(whole[:length])
			pause := 9 * time.Second
			if length > len("name: n\n") && whole[length-1] == '\n' { // nothing tells this from a whole file
				pause = 1900 * time.Millisecond
			}
			f.after(pause, "", "")
		}
		f.write(whole)
		f.after(3*time.Second, "stop a.b, start a.b,a.users", "")
	})
}

func TestSwappedSymbolicLinkIsAChange(t *testing.T) {
	withRunner(t, func(f *fixture) {
		folder := filepath.Dir(f.path)
		for i, events := range []string{"stop a.b, start a.0", "stop a.0, start a.1"} { // as the kubelet does it
			version := filepath.Join(folder, fmt.Sprint("..", i))
			f.must(os.Mkdir(version, 0o700))
			f.must(os.WriteFile(filepath.Join(version, "t.yaml"), fmt.Appendf(nil, "name: n\nwatch: a.%d\n", i), 0o600))
			f.must(os.Symlink(version, filepath.Join(folder, "..data_tmp")))
			f.must(os.Rename(filepath.Join(folder, "..data_tmp"), filepath.Join(folder, "..data")))
			if i == 0 {
				f.must(os.Remove(f.path))
				f.must(os.Symlink("..data/t.yaml", f.path))
			}
			f.after(3*time.Second, events, "")
		}
	})
}

func TestRefusedSettingsInterruptNothing(t *testing.T) {
	withRunner(t, func(f *fixture) {
		for text, cause := range map[string]string{
			first + "fromat: key\n":        "t.yaml:3: fromat: no such setting",
			first + "kafka_brokers: b:1\n": "t.yaml:3: kafka_brokers: it cannot change in a running process",
			"name: n\n":                    "t.yaml: watch: required",
			"":                             "the file is empty",
		} {
			f.write(text)
			f.after(time.Minute, "", cause)
		}
		f.must(os.Remove(f.path))
		f.after(time.Minute, "", "no such file")
		f.failChecks(setting.Invalid("PIPELINE", errors.New("MongoDB refuses it")))
		f.write(first + "pipeline: {$match: {a: {$no: 1}}}\n")
		f.after(time.Minute, "", "t.yaml:3: pipeline: MongoDB refuses it")
		f.write(first)
		f.after(time.Minute, "", "")
	})
}

func TestSettingsThatCannotBeCheckedYetAreTriedAgain(t *testing.T) {
	withRunner(t, func(f *fixture) {
		f.failChecks(errors.New("MongoDB is down"))
		f.write("name: n\nwatch: a.c\n")
		f.after(time.Minute, "", "MongoDB is down; trying again")
		f.failChecks(nil)
		f.after(time.Minute, "stop a.b, start a.c", "")
	})
}

func TestEarlierSettingsReturnIfTheNextFailAtTheirStart(t *testing.T) {
	withRunner(t, func(f *fixture) {
		f.write("name: n\nwatch: a.fails\n")
		f.after(time.Minute, "stop a.b, start a.fails, start a.b", "t.yaml:2: watch: found out late")
	})
}
