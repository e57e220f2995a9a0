//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// mongoProxy sends the MongoDB traffic of every later command through a new proxy.
func (s scene) mongoProxy() *stack.Proxy {
	address, _, _ := strings.Cut(strings.TrimPrefix(s.MongoURI, "mongodb://"), "/")
	proxy, err := stack.StartProxy(address)
	harness.Must(s.t, err)
	s.t.Cleanup(proxy.Close)
	s.Set("MONGO_URI=mongodb://" + proxy.Address + "/?directConnection=true")
	return proxy
}

func awaitMetric(bridge *harness.Bridge, name string, low, high float64) {
	bridge.Until(fmt.Sprintf("%s is from %g to %g", name, low, high), func() error {
		if value := bridge.Metric(name); value < low || value > high {
			return fmt.Errorf("it is %g", value)
		}
		return nil
	})
}

// awaitAlarm requires /readyz to fail with a reason within 30 s of a fault, while nothing else says that all is well.
func (s scene) awaitAlarm(bridge *harness.Bridge, fault time.Time, reason string) {
	s.t.Helper()
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, reason)
	if took := time.Since(fault); took > 30*time.Second {
		s.t.Errorf("/readyz took %s to fail", took)
	}
	if status, _ := bridge.Get("/healthz"); status != http.StatusOK {
		s.t.Errorf("/healthz answers %d", status)
	}
	bridge.AwaitAnswer("/metrics", http.StatusOK, `tailrace_ready{connector="`+s.Name+`"} 0`)
	bridge.AwaitAnswer("/health", http.StatusServiceUnavailable, "unhealthy")
	if _, body := bridge.Get("/connectors/" + s.Name + "/status"); strings.Contains(body, "RUNNING") {
		s.t.Errorf("the REST API says %s", body)
	}
	awaitMetric(bridge, "tailrace_lag_seconds", 10, time.Since(fault).Seconds()+harness.Patience.Seconds())
}

func TestLagStaysNearZeroOnAQuietStream(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders, bridge := s.Writer("orders"), s.Run()
	orders.Insert(25)
	var bytes float64
	for _, record := range s.Check(orders, harness.Once) {
		bytes += float64(len(record.Value))
	}
	awaitMetric(bridge, "tailrace_records_total", 25, 25)
	awaitMetric(bridge, "tailrace_bytes_total", bytes, 2*bytes)
	awaitMetric(bridge, "tailrace_latency_seconds_count", 1, 25)

	// A lag that were the age of the last event would never be small again.
	time.Sleep(5 * time.Second)
	awaitMetric(bridge, "tailrace_lag_seconds", 0, 1)
	awaitMetric(bridge, "tailrace_checkpoint_age_seconds", 0.001, 2)
	awaitMetric(bridge, "tailrace_buffer_bytes", 0, 0)
}

func TestStalledBrokerFailsReadinessAndGrowsLag(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]func(scene, *harness.KafkaProxy) (heal func()){
		"Silent": func(_ scene, kafka *harness.KafkaProxy) func() { kafka.Silence(); return kafka.Heal },
		// Checkpoints go on being answered, as when one partition's broker hangs.
		"OneTopic": func(s scene, kafka *harness.KafkaProxy) func() {
			return kafka.Stall(harness.Produce(s.NS("orders"))).Release
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			kafka := s.Proxy()
			orders, bridge := s.Writer("orders"), s.Run()
			orders.Insert(1)
			awaitMetric(bridge, "tailrace_records_total", 1, 1)
			heal := stall(s, kafka)
			orders.Insert(10)
			s.awaitAlarm(bridge, time.Now(), s.NS("orders")+": ")
			awaitMetric(bridge, "tailrace_records_total", 1, 1)
			awaitMetric(bridge, "tailrace_buffer_bytes", 1, 64<<20)

			heal()
			s.Check(orders, harness.Once)
			bridge.AwaitReady()
			awaitMetric(bridge, "tailrace_lag_seconds", 0, 1)
		})
	}
}

func TestUnreachableMongoShowsInReadinessAndStatus(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	mongo := s.mongoProxy()
	orders, bridge := s.Writer("orders"), s.Run()
	orders.Insert(1)
	s.awaitStatus("orders", "streaming")
	mongo.Close()
	s.awaitAlarm(bridge, time.Now(), "connection refused")
	s.awaitStatus("orders", "stalled", func(c shownCollection) bool { return strings.Contains(c.workerProblem, "connection refused") })

	harness.Must(t, mongo.Heal())
	bridge.AwaitReady()
	awaitMetric(bridge, "tailrace_lag_seconds", 0, 1)
	awaitMetric(bridge, "tailrace_retries_total", 1, 1e6)
	awaitMetric(bridge, "tailrace_cursor_reopens_total", 1, 1e6)
}

func TestLostMajorityFailsReadinessAndGrowsLag(t *testing.T) {
	t.Parallel()
	// With so long an election timeout the primary stays, and answers every getMore with nothing.
	set := harness.StartMongo(t, stack.MongoOptions{Members: 2, ElectionTimeout: 10 * time.Minute})
	s := newScene(t, harness.OnMongo(set.URI))
	orders, bridge := s.Writer("orders"), s.Run()
	orders.Insert(1)
	s.Check(orders, harness.Once)
	set.Members[1].Pause()
	s.awaitAlarm(bridge, time.Now(), "lost its majority")
	s.awaitStatus("orders", "stalled", func(c shownCollection) bool { return c.LagSeconds > 10 })

	set.Members[1].Resume()
	orders.Insert(1)
	bridge.AwaitReady()
	awaitMetric(bridge, "tailrace_lag_seconds", 0, 1)
}

func TestNoRouteOrCommandShowsASecretOrADocument(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const secret = "hunter2"
	s.Set("HTTP_TOKEN="+secret+"token", "MONGO_URI="+s.MongoURI+"&appName="+secret+"uri",
		"RULE_PII_MATCH="+s.NS("orders"), "RULE_PII_FIELDS_MASK=card", "RULE_PII_MASK_KEY="+secret+"0123456789abcdef")
	bridge := s.shopInEveryState()
	bridge.AwaitAnswer("/status.json", http.StatusOK, "oversize")
	bridge.AwaitAnswer("/connectors/"+s.Name+"/config", http.StatusOK, `"TAILRACE_MONGO_URI":"[hidden]"`, `"TAILRACE_RULE_PII_FIELDS_MASK":"card"`)
	shown := map[string]string{}
	for _, path := range strings.Fields(`/ /health /readyz /metrics /status.json /history.json /connectors?expand=info&expand=status
		/connectors/NAME /connectors/NAME/config /connectors/NAME/tasks /connectors/NAME/status /connectors/NAME/offsets /connectors/NAME/topics`) {
		_, shown[path] = bridge.Get(strings.Replace(path, "NAME", s.Name, 1))
	}
	for _, command := range []string{"status", "status --json", "doctor", "doctor --json"} {
		result := s.Command(strings.Fields(command)...)
		s.exits(result, 0, s.NS("videos"))
		shown[command] = result.Stdout + result.Stderr
	}
	shown["the log"] = bridge.Log()
	for where, text := range shown {
		if strings.Contains(text, secret) || strings.Contains(text, shopSecret) {
			t.Errorf("%s shows a secret: %s", where, text)
		}
	}
}

func TestTakenPortIsABadSetting(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	taken := strings.TrimPrefix(s.Run().URL, "http://")
	s.exits(s.Launch([]string{"HTTP=" + taken}, "run").Wait(), 2, "TAILRACE_HTTP", "in use", "or off")
}
