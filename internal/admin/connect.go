package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go/protocol/metadata"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/change"
)

const connectorClass = "tailrace"

// connect is Kafka Connect's REST API for a cluster of one connector. A task is
// a worker, numbered in the order of their names.
type connect struct {
	*Server
	name        string
	variables   func() map[string]string
	checkpoints *checkpoint.Admin
	kafka       *broker.Client
	clusterID   atomic.Pointer[string] // nil until Kafka has told it
}

// AddConnect adds Kafka Connect's routes. It shows variables, which must hold no secret, as the configuration.
func (s *Server) AddConnect(checkpoints *checkpoint.Admin, kafka *broker.Client, variables func() map[string]string) {
	c := &connect{Server: s, name: s.view().Name, variables: variables, checkpoints: checkpoints, kafka: kafka}
	const notFound = "Connector %s not found"
	s.root = c.serveRoot
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /health":                                c.serveHealth,
		"GET /connector-plugins":                     answer(c.plugins),
		"GET /connectors":                            c.serveList,
		"GET /connectors/{name}":                     c.ours(notFound, answer(c.info)),
		"GET /connectors/{name}/config":              c.ours(notFound, answer(c.config)),
		"GET /connectors/{name}/tasks":               c.ours(notFound, answer(c.tasks)),
		"GET /connectors/{name}/offsets":             c.ours(notFound, answer(c.offsets)),
		"GET /connectors/{name}/status":              c.ours("No status found for connector %s", answer(func() connectStatus { return c.status(c.view()) })),
		"GET /connectors/{name}/tasks/{task}/status": c.serveTaskStatus,
		"GET /connectors/{name}/topics":              c.serveTopics,
	} {
		s.mux.Handle(pattern, handler)
	}
	c.addControls()
}

func answer[Body any](body func() Body) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, body()) }
}

// ours answers 404 for another connector, in the words that Connect has for that route.
func (c *connect) ours(unknown string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if name := r.PathValue("name"); name != c.name {
			refuse(w, http.StatusNotFound, fmt.Sprintf(unknown, name))
			return
		}
		next(w, r)
	}
}

func (c *connect) serveRoot(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, map[string]string{"version": c.version, "commit": commit(), "kafka_cluster_id": c.cluster(r.Context())})
}

func commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, entry := range info.Settings {
			if entry.Key == "vcs.revision" {
				return fmt.Sprintf("%.16s", entry.Value)
			}
		}
	}
	return "unknown"
}

// cluster returns Kafka's id, or "" while it cannot be had: probes ask for / in an outage too.
func (c *connect) cluster(ctx context.Context) string {
	if c.clusterID.Load() == nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second/2)
		defer cancel()
		found, err := broker.Call[*metadata.Response](ctx, c.kafka, c.kafka.AnyBroker(), &metadata.Request{TopicNames: []string{}}, 0)
		if err != nil {
			return ""
		}
		c.clusterID.Store(&found.ClusterID)
	}
	return *c.clusterID.Load()
}

func (c *connect) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if reasons := c.view().Instance.NotReady; len(reasons) > 0 {
		reply(w, http.StatusServiceUnavailable, map[string]string{"status": "unhealthy", "message": strings.Join(reasons, "\n")})
		return
	}
	reply(w, http.StatusOK, map[string]string{"status": "healthy", "message": "This instance is ready."})
}

func (c *connect) plugins() []map[string]string {
	return []map[string]string{{"class": connectorClass, "type": "source", "version": c.version}}
}

func (c *connect) serveList(w http.ResponseWriter, r *http.Request) {
	expand := r.URL.Query()["expand"]
	if len(expand) == 0 {
		reply(w, http.StatusOK, []string{c.name})
		return
	}
	type expansion struct {
		Info   connectInfo   `json:"info,omitzero"`
		Status connectStatus `json:"status,omitzero"`
	}
	var expanded expansion
	if slices.Contains(expand, "info") {
		expanded.Info = c.info()
	}
	if slices.Contains(expand, "status") {
		expanded.Status = c.status(c.view())
	}
	reply(w, http.StatusOK, map[string]expansion{c.name: expanded})
}

type connectInfo struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []taskID          `json:"tasks"`
	Type   string            `json:"type"`
}

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

type taskInfo struct {
	ID     taskID            `json:"id"`
	Config map[string]string `json:"config"`
}

func (c *connect) info() connectInfo {
	info := connectInfo{Name: c.name, Config: c.config(), Tasks: []taskID{}, Type: "source"}
	for i := range c.taskWorkers(c.view()) {
		info.Tasks = append(info.Tasks, taskID{c.name, i})
	}
	return info
}

func (c *connect) config() map[string]string {
	config := map[string]string{"name": c.name, "connector.class": connectorClass}
	maps.Copy(config, c.variables())
	return config
}

func (c *connect) tasks() []taskInfo {
	tasks := []taskInfo{}
	for i, worker := range c.taskWorkers(c.view()) {
		config := c.config()
		config["task.class"] = connectorClass
		config["worker"] = worker.Name
		tasks = append(tasks, taskInfo{taskID{c.name, i}, config})
	}
	return tasks
}

// task returns the number of the task that a request names, and whether it is one of count.
func (c *connect) task(r *http.Request, count int) (int, bool) {
	number, err := strconv.Atoi(r.PathValue("task"))
	return number, err == nil && r.PathValue("name") == c.name && number >= 0 && number < count
}

func (c *connect) serveTaskStatus(w http.ResponseWriter, r *http.Request) {
	tasks := c.status(c.view()).Tasks
	if number, found := c.task(r, len(tasks)); found {
		reply(w, http.StatusOK, tasks[number])
		return
	}
	refuse(w, http.StatusNotFound, fmt.Sprintf("No status found for task %s-%s", r.PathValue("name"), r.PathValue("task")))
}

// serveTopics gives another connector an empty list, as Connect does.
func (c *connect) serveTopics(w http.ResponseWriter, r *http.Request) {
	name, topics := r.PathValue("name"), []string{}
	state, _ := c.checkpoints.Latest()
	for _, record := range state.Collections {
		if name == c.name && record.Worker != "" {
			topics = slices.AppendSeq(topics, maps.Keys(record.Partitions))
		}
	}
	slices.Sort(topics)
	reply(w, http.StatusOK, map[string]map[string][]string{name: {"topics": slices.Compact(topics)}})
}

// connectOffset has the token as MongoDB's connector shows it, and the time as Debezium does.
type connectOffset struct {
	Partition struct {
		Namespace string `json:"ns"`
	} `json:"partition"`
	Offset struct {
		Token   string `json:"_id,omitempty"`
		Seconds uint32 `json:"sec"`
		Ordinal uint32 `json:"ord"`
	} `json:"offset"`
}

func (c *connect) offsets() map[string][]connectOffset {
	state, _ := c.checkpoints.Latest()
	offsets := []connectOffset{}
	for namespace, record := range state.Collections {
		if record.Worker != "" {
			offsets = append(offsets, newOffset(namespace, state.Position(namespace)))
		}
	}
	slices.SortFunc(offsets, func(a, b connectOffset) int { return cmp.Compare(a.Partition.Namespace, b.Partition.Namespace) })
	return map[string][]connectOffset{"offsets": offsets}
}

func newOffset(namespace change.Namespace, position change.Position) (entry connectOffset) {
	entry.Partition.Namespace = namespace.String()
	entry.Offset.Seconds = position.Time().T
	entry.Offset.Ordinal = position.Time().I
	if position.IsToken() {
		entry.Offset.Token = fmt.Sprintf(`{"_data": %q}`, position)
	}
	return entry
}
