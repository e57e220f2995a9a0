//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// settingsFile is the file of a scene's commands. In its text, DB stands for the scene's database.
type settingsFile struct {
	s    scene
	path string
}

func (s scene) useFile(text string) settingsFile {
	f := settingsFile{s, filepath.Join(s.t.TempDir(), "tailrace.yaml")}
	s.Set("WATCH", "CONFIG="+f.path)
	f.write(text)
	return f
}

func (f settingsFile) write(text string) {
	harness.Must(f.s.t, os.WriteFile(f.path+".new", []byte(strings.ReplaceAll(text, "DB", f.s.DB.Name())+"\n"), 0o600))
	harness.Must(f.s.t, os.Rename(f.path+".new", f.path))
}

// reload changes the file, and waits until some instances have started with it.
func (f settingsFile) reload(text string, instances ...*harness.Bridge) {
	f.s.t.Helper()
	starts := func(b *harness.Bridge) int { return strings.Count(b.Log(), `"msg":"starting"`) }
	for _, instance := range instances {
		before := starts(instance)
		f.write(text)
		instance.Signal(syscall.SIGHUP)
		instance.Until("it has reloaded", func() error {
			if starts(instance) == before {
				return fmt.Errorf("its log ends with %s", instance.LogTail(1))
			}
			return nil
		})
	}
}

// refuses changes the file, and waits until the instance and status give a cause.
func (f settingsFile) refuses(instance *harness.Bridge, status func() harness.Result, text, cause string) {
	f.s.t.Helper()
	f.write(text)
	instance.Signal(syscall.SIGHUP)
	instance.AwaitAnswer("/status.json", http.StatusOK, `"refusedSettings"`, cause)
	harness.Eventually(f.s.t, "status has the refusal", func() error { return lacks(status().Stdout, "has refused new settings", cause) })
	if instance.Metric("tailrace_settings_refused") != 1 {
		f.s.t.Error("the metric does not show the refusal")
	}
}

func TestReloadLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, delivery := range []string{"at-least-once", "exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Set("DELIVERY="+delivery, "SNAPSHOT=never")
			const before, after = "watch: [DB.orders, DB.users]", "watch: [DB.orders, DB.users, DB.reviews]\ncompression: zstd"
			file, owners := s.useFile(before), s.Owners()
			a, b := s.Run(), s.Run()
			owners.Await(b, 1)
			orders, users, reviews := s.Writer("orders"), s.Writer("users"), s.Writer("reviews")
			stopOrders, stopUsers := orders.Background(), users.Background()

			file.reload(after, a)
			b.AwaitLog("reloading the settings") // without a signal
			reviews.Mix(20)
			s.Check(reviews, harness.Once)

			file.reload(before, b, a) // going back
			s.listed("unwatched")
			owners.Await(a, 1)
			owners.Await(b, 1)
			reviews.Mix(20)

			file.reload("watch: DB.reviews", a, b) // nothing in common with what runs
			s.Check(reviews, harness.Once)
			file.reload(after, a, b)
			file.reload(after, a, b)
			stopOrders()
			stopUsers()
			s.Check(orders, harness.Once)
			s.Check(users, harness.Once)
			a.Stop()
			b.Stop()
		})
	}
}

func TestBadFileIsRefusedAndTheBridgeRunsOn(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("HTTP_TOKEN=s3cret", "TOPIC_PARTITIONS=1")
	const good = "watch: DB.orders\nfields_mask: email"
	file, owners := s.useFile(good), s.Owners()
	bridge := s.Run()
	if first, _, _ := strings.Cut(bridge.Log(), "\n"); lacks(first, `"version"`, `"watch":"`+s.NS("orders")) != nil {
		t.Errorf("the first log line is %s", first)
	}
	status := func() harness.Result { return s.Launch([]string{"CONFIG"}, "status").Wait() }
	all := func() harness.Result { return s.Launch([]string{"CONFIG", "NAME"}, "status", "--all").Wait() }
	file.refuses(bridge, status, good+"\nfromat: key", "tailrace.yaml:3: fromat: no such setting")
	file.refuses(bridge, status, good+"\nkafka_password: s3cret\nkafka_username: a", "kafka_username: it cannot change")
	file.refuses(bridge, status, good+"\nfilter: {a: {$no: 1}}", "tailrace.yaml:3: filter: MongoDB refuses it")
	file.refuses(bridge, all, "watch: DB.orders", "these settings would publish email")
	s.put("orders", bson.M{"_id": 1, "email": "s3cret"})
	record := s.expect(s.NS("orders"), "insert 1")[0]
	if starts := owners.Workers()[s.NS("orders")].Starts; starts != 1 || strings.Contains(bridge.Log()+string(record.Value), "s3cret") {
		t.Errorf("the worker has started %d times, and published %s", starts, record.Value)
	}

	file.reload(good+"\nlog_format: json\nlog_level: debug", bridge)
	bridge.AwaitLog(`"DEBUG"`, `"TAILRACE_HTTP_TOKEN":"[hidden]"`)
	bridge.AwaitAnswer("/connectors/"+s.Name+"/config", http.StatusOK, `"TAILRACE_LOG_LEVEL":"debug"`)
	bridge.AwaitAnswer("/debug/pprof/heap", http.StatusUnauthorized)
	for path, want := range map[string]string{"/debug/pprof/": "goroutine?debug=1", "/debug/pprof/goroutine?debug=1": "goroutine profile"} {
		if code, body := bridge.Request(http.MethodGet, path, "", http.Header{"Authorization": {"Bearer s3cret"}}); lacks(body, want) != nil {
			t.Errorf("%s answers %d", path, code)
		}
	}
	if bridge.Metric("tailrace_settings_refused") != 0 {
		t.Error("the refusal outlasts a good file")
	}
	bridge.AwaitReady()
	bridge.Stop()
	if listed := s.listed("stopped"); strings.Contains(listed, "streaming") {
		t.Errorf("a stopped bridge is listed as\n%s", listed)
	}
}

func TestApplyReloadsItsSettings(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	orders, users := m.Writer("orders"), m.Writer("users")
	m.Run()
	users.Mix(20)
	stop := orders.Background()
	file := m.useFile("apply_topics: DB.orders")
	m.settings = append(m.settings, "APPLY_TOPICS")
	applier := m.apply()
	applier.AwaitAnswer("/status.json", http.StatusOK, `"streaming"`)
	file.refuses(applier, func() harness.Result { return m.launch([]string{"CONFIG"}, "status").Wait() },
		"apply_topics: DB.orders\napply_existing: merge", "tailrace.yaml:2: apply_existing")
	file.reload("apply_topics: [DB.orders, DB.users]", applier)
	applier.Until("users is applied", func() error { return m.differs("users") })
	stop()
	applier.Until("orders is applied", func() error { return m.differs("orders") })
	applier.Stop()
}
