package admin

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"tailrace/checkpoint"
)

// storeTimeout is how long a request waits for Kafka to store it.
const storeTimeout = 15 * time.Second

func (c *connect) addControls() {
	const unknown = "Unknown connector %s"
	for pattern, handler := range map[string]http.HandlerFunc{
		"PUT /connectors/{name}/pause":                 c.setActivity(checkpoint.Paused, http.StatusAccepted),
		"PUT /connectors/{name}/resume":                c.setActivity(checkpoint.Running, http.StatusAccepted),
		"PUT /connectors/{name}/stop":                  c.setActivity(checkpoint.Halted, http.StatusNoContent),
		"POST /connectors/{name}/restart":              c.restart,
		"POST /connectors/{name}/tasks/{task}/restart": c.restartTask,
		// The list follows the settings, so it never holds a topic to forget.
		"PUT /connectors/{name}/topics/reset": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) },
	} {
		// A browser sends a remembered Basic password along with another site's form.
		c.mux.Handle(pattern, http.NewCrossOriginProtection().Handler(c.authorized(c.ours(unknown, handler))))
	}
	for _, pattern := range []string{"POST /connectors", "PUT /connectors/{name}/config", "PATCH /connectors/{name}/config", "DELETE /connectors/{name}"} {
		c.mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", http.MethodGet)
			refuse(w, http.StatusMethodNotAllowed, "Tailrace takes its settings from a file or the environment, so a connector cannot be created, edited or deleted here. "+
				"Edit the file, or change the TAILRACE_ variables and restart; `tailrace migrate` translates a connector's configuration.")
		})
	}
	for _, pattern := range []string{"DELETE /connectors/{name}/offsets", "PATCH /connectors/{name}/offsets"} {
		c.mux.Handle(pattern, c.ours(unknown, func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusBadRequest, "Offsets cannot be modified while an instance runs. Stop every instance, and use `tailrace checkpoints reset` or `tailrace checkpoints import`.")
		}))
	}
}

// store writes to the checkpoint topic, and reports whether it did; if not, it has answered.
func (c *connect) store(w http.ResponseWriter, r *http.Request, write func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	if err := write(ctx); err != nil {
		refuse(w, http.StatusServiceUnavailable, "Kafka has not confirmed the request: "+err.Error())
		return false
	}
	_, _ = c.checkpoints.Load(ctx) // so that the caller's next question sees it; it is stored either way
	return true
}

func (c *connect) setActivity(activity checkpoint.Activity, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if c.store(w, r, func(ctx context.Context) error { return c.checkpoints.Control(ctx, activity) }) {
			w.WriteHeader(status)
		}
	}
}

func (c *connect) restartWorkers(w http.ResponseWriter, r *http.Request, workers ...Worker) bool {
	var requests []checkpoint.Request
	for _, worker := range workers {
		requests = append(requests, checkpoint.Request{Kind: checkpoint.Restart, Worker: worker.Name})
	}
	return len(requests) == 0 || c.store(w, r, func(ctx context.Context) error {
		_, err := c.checkpoints.Ask(ctx, requests...)
		return err
	})
}

// restart restarts tasks with or without includeTasks, since a connector here is nothing but its tasks.
func (c *connect) restart(w http.ResponseWriter, r *http.Request) {
	flag := func(name string) bool { return strings.EqualFold(r.URL.Query().Get(name), "true") }
	onlyFailed, view := flag("onlyFailed"), c.view()
	status := c.status(view)
	mark := func(report *stateReport) bool {
		if !onlyFailed || report.State == failed {
			report.State = restarting
		}
		return report.State == restarting
	}
	mark(&status.Connector)
	var chosen []Worker
	for i := range status.Tasks {
		if mark(&status.Tasks[i].stateReport) {
			chosen = append(chosen, view.Workers[i])
		}
	}
	switch {
	case !c.restartWorkers(w, r, chosen...):
	case onlyFailed || flag("includeTasks"):
		reply(w, http.StatusAccepted, status)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

func (c *connect) restartTask(w http.ResponseWriter, r *http.Request) {
	workers := c.taskWorkers(c.view())
	if number, found := c.task(r, len(workers)); !found {
		refuse(w, http.StatusNotFound, fmt.Sprintf("Unknown task: %s-%s", c.name, r.PathValue("task")))
	} else if c.restartWorkers(w, r, workers[number]) {
		w.WriteHeader(http.StatusNoContent)
	}
}
