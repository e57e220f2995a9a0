//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/internal/format/goldentest"
)

const restToken = "open-sesame"

var restLogin = http.Header{"Authorization": {"Bearer " + restToken}}

// control makes a call that changes the connector.
func (s scene) control(bridge *harness.Bridge, method, action string, want int) {
	s.t.Helper()
	if status, body := bridge.Request(method, "/connectors/"+s.Name+"/"+action, "", restLogin); status != want {
		s.t.Fatalf("%s answers %d %s, want %d", action, status, body, want)
	}
}

// awaitTasks waits until the connector and then its tasks are in these states, and returns the tasks' owners.
func (s scene) awaitTasks(bridge *harness.Bridge, want ...string) (owners []string) {
	s.t.Helper()
	type report struct {
		State string
		Owner string `json:"worker_id"`
	}
	bridge.Until(fmt.Sprint("the states are ", want), func() error {
		var status struct {
			Connector report
			Tasks     []report
		}
		body := bridge.AwaitAnswer("/connectors/"+s.Name+"/status", http.StatusOK)
		harness.Must(s.t, json.Unmarshal([]byte(body), &status))
		states := []string{status.Connector.State}
		owners = nil
		for _, task := range status.Tasks {
			states, owners = append(states, task.State), append(owners, task.Owner)
		}
		if !slices.Equal(states, want) {
			return fmt.Errorf("it answers %s", body)
		}
		return nil
	})
	return owners
}

// capturedCall is one that Kafka Connect answered.
type capturedCall struct {
	When, Method, Path string
	Request, Body      json.RawMessage
	Status             int
	ContentType        string `json:"content_type"`
}

// restShape reduces JSON to its keys, its types, and the values that scripts branch on.
// A list becomes the set of its elements' shapes.
func restShape(key string, value json.RawMessage) string {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var parts []string
	switch {
	case len(value) == 0 || string(value) == "null":
		return "nothing"
	case slices.Contains([]string{"state", "type", "error_code", "task"}, key):
		return string(value)
	case json.Unmarshal(value, &list) == nil:
		for _, element := range list {
			parts = append(parts, restShape("", element))
		}
		slices.Sort(parts)
		return fmt.Sprint(slices.Compact(parts))
	case json.Unmarshal(value, &object) != nil:
		return map[bool]string{true: "text", false: "number"}[value[0] == '"']
	case object["connector.class"] != nil && object["name"] != nil:
		return "settings"
	case key == "offset": // each connector has its own
		return "an offset"
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		parts = append(parts, name+":"+restShape(name, object[name]))
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// ours returns what Tailrace should answer in Connect's place, and false for a call that has no counterpart.
func (c capturedCall) ours(name string) (capturedCall, bool) {
	refusal := func(status int) (capturedCall, bool) {
		c.Status, c.ContentType, c.Body = status, "application/json", fmt.Appendf(nil, `{"error_code":%d,"message":"why"}`, status)
		return c, true
	}
	kept := "people-mongo-kafka"
	if c.When == "task failed" {
		kept = "broken"
	}
	if strings.Contains(c.Path, "debezium") || c.When == "no connectors" && c.Path == "/connectors" || c.When == "offsets reset" && c.Method == http.MethodGet {
		return c, false
	}
	if strings.Contains(c.Path, "expand") { // there is one connector
		var all map[string]json.RawMessage
		_ = json.Unmarshal(c.Body, &all)
		c.Body = fmt.Appendf(nil, `{%q:%s}`, kept, all[kept])
	}
	c.Path, c.Body = strings.ReplaceAll(c.Path, kept, name), []byte(strings.NewReplacer(kept, name, `"sink"`, `"source"`).Replace(string(c.Body)))
	switch {
	case c.Method != http.MethodGet && strings.HasSuffix(c.Path, "/offsets"):
		return refusal(http.StatusBadRequest)
	case c.When == "create" || c.Method == http.MethodDelete:
		return refusal(http.StatusMethodNotAllowed)
	}
	return c, true
}

func (c capturedCall) compare(t *testing.T, url string) error {
	request, err := http.NewRequestWithContext(t.Context(), c.Method, url+c.Path, strings.NewReader(string(c.Request)))
	harness.Must(t, err)
	request.Header = restLogin.Clone()
	reply, err := http.DefaultClient.Do(request)
	harness.Must(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	harness.Must(t, err)
	if got, want := restShape("", body), restShape("", c.Body); reply.StatusCode != c.Status || got != want {
		return fmt.Errorf("got %d %s, want %d %s", reply.StatusCode, got, c.Status, want)
	}
	if got := reply.Header.Get("Content-Type"); c.ContentType != "" && got != c.ContentType {
		return fmt.Errorf("the type is %s, want %s", got, c.ContentType)
	}
	var refusal struct{ Message string }
	if json.Unmarshal(c.Body, &refusal) == nil && c.Status == http.StatusNotFound {
		return lacks(string(body), refusal.Message)
	}
	return nil
}

func TestRESTAnswersAsKafkaConnectDoes(t *testing.T) {
	t.Parallel()
	var calls []capturedCall
	harness.Must(t, json.Unmarshal([]byte(fileText(t, goldentest.Folder(t), "connect-rest.json")), &calls))
	s := newScene(t)
	s.Watch("*")
	s.CreateTopic(s.NS("videos"), 1, "max.message.bytes=10000")
	s.put("orders", bson.M{})
	bridge := s.Run("HTTP_TOKEN=" + restToken)
	var compared int
	for i, captured := range calls {
		if captured.When == "task failed" && calls[i-1].When != captured.When {
			s.put("videos", bson.M{"frames": noise(50_000)})
		}
		call, comparable := captured.ours(s.Name)
		if !comparable {
			continue
		}
		compared++
		what := fmt.Sprintf("%s %s (%s) answers as Connect does", call.Method, call.Path, call.When)
		if call.Method == http.MethodGet { // a change takes effect after its answer, in Connect too
			bridge.Until(what, func() error { return call.compare(t, bridge.URL) })
		} else if err := call.compare(t, bridge.URL); err != nil {
			t.Errorf("not so that %s: %v", what, err)
		}
	}
	if compared < len(calls)*3/4 {
		t.Errorf("only %d of %d calls were compared", compared, len(calls))
	}
}

func TestAnyInstanceAnswersForTheGroupAndAPauseOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "users")
	s.Set("HTTP_TOKEN=" + restToken)
	orders, users := s.Writer("orders"), s.Writer("users")
	first, second := s.Run(), s.Run()
	for _, bridge := range []*harness.Bridge{first, second} {
		bridge.Until("the instances share the tasks", func() error {
			if owners := s.awaitTasks(bridge, "RUNNING", "RUNNING", "RUNNING"); owners[0] == owners[1] {
				return fmt.Errorf("%s has both", owners[0])
			}
			return nil
		})
		bridge.AwaitAnswer("/connectors/"+s.Name+"/topics", http.StatusOK, orders.Topic, users.Topic)
		bridge.AwaitAnswer("/connectors/"+s.Name+"/offsets/", http.StatusOK, s.NS("orders"), s.NS("users"))
	}

	s.control(first, http.MethodPut, "pause", http.StatusAccepted)
	s.awaitTasks(second, "PAUSED", "PAUSED", "PAUSED")
	orders.Mix(20)
	users.Mix(20)
	first.Stop()
	second.Stop()
	third := s.Run()
	s.awaitTasks(third, "PAUSED", "PAUSED", "PAUSED")
	paused := s.awaitStatus("orders", "paused")
	s.awaitStatus("orders", "paused", func(c shownCollection) bool { return c.LagSeconds > paused.LagSeconds+1 })
	s.exits(s.Command("doctor"), 0, "an operator has paused the connector")
	if published := append(s.Reader(orders.Topic).Read(), s.Reader(users.Topic).Read()...); len(published) > 0 {
		t.Fatalf("a paused connector published %v", published)
	}

	s.control(third, http.MethodPut, "stop", http.StatusNoContent)
	s.awaitTasks(third, "STOPPED")
	s.control(third, http.MethodPut, "resume", http.StatusAccepted)
	s.awaitTasks(third, "RUNNING", "RUNNING", "RUNNING")
	s.Check(orders, harness.Once)
	s.Check(users, harness.Once)
}

func TestRESTRestartTriesAParkedCollectionAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "videos")
	s.CreateTopic(s.NS("videos"), 1, "max.message.bytes=10000")
	bridge := s.Run("HTTP_TOKEN=" + restToken)
	s.put("videos", bson.M{"_id": 1, "frames": noise(50_000)})
	s.awaitTasks(bridge, "RUNNING", "RUNNING", "FAILED")
	bridge.AwaitAnswer("/connectors/"+s.Name+"/tasks/1/status", http.StatusOK, `"trace"`, "max.message.bytes")
	awaitMetric(bridge, "tailrace_parked_collections", 1, 1)

	s.alterTopic(s.NS("videos"), "max.message.bytes", "1000000")
	s.control(bridge, http.MethodPost, "restart?includeTasks=true&onlyFailed=true", http.StatusAccepted)
	s.expect(s.NS("videos"), "insert 1")
	s.awaitTasks(bridge, "RUNNING", "RUNNING", "RUNNING")
	awaitMetric(bridge, "tailrace_parked_collections", 0, 0)
}
