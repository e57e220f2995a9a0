package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// FlinkVersion is the latest release that has a Kafka connector.
const FlinkVersion = "2.3.0"

func flinkArtifacts() (artifacts []string) {
	for _, name := range []string{"sql-gateway", "clients", "table-planner_2.12", "table-runtime", "connector-base", "connector-files", "json", "sql-avro-confluent-registry"} {
		artifacts = append(artifacts, "org.apache.flink:flink-"+name+":"+FlinkVersion)
	}
	return append(artifacts, "org.apache.flink:flink-sql-connector-kafka:5.1.0-2.3", log4jBinding, log4jCore)
}

// Flink is Flink's SQL gateway with one session. Jobs run inside its process.
type Flink struct {
	*Process
	url     string
	session string // its path
}

// StartFlink starts a gateway.
func StartFlink(ctx context.Context) (*Flink, error) {
	java, err := javaProgram(ctx, JavaRelease)
	if err != nil {
		return nil, err
	}
	jars, err := fromMaven(ctx, "flink-"+FlinkVersion, flinkArtifacts())
	if err != nil {
		return nil, err
	}
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	port := FreePort()
	f := &Flink{url: "http://" + loopback(port)}
	f.Process = &Process{
		Command: javaCommand(java, jars, quickStartJVM, []string{"-Djava.io.tmpdir=" + dir, "org.apache.flink.table.gateway.SqlGateway"}),
		Env:     append(os.Environ(), "FLINK_CONF_DIR="+dir),
		LogFile: filepath.Join(dir, "flink.log"),
		Ready:   Answers(f.url + "/v2/info"),
	}
	if err := f.boot(ctx, dir, port); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Flink) boot(ctx context.Context, dir string, port int) error {
	config := fmt.Sprintf(`execution.target: local
parallelism.default: 1
table.local-time-zone: UTC
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.bind-port: 0
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
sql-gateway.endpoint.rest.address: 127.0.0.1
sql-gateway.endpoint.rest.bind-address: 127.0.0.1
sql-gateway.endpoint.rest.bind-port: %d
`, port)
	if err := writeFile(filepath.Join(dir, "config.yaml"), config); err != nil {
		return err
	}
	if err := f.Start(ctx); err != nil {
		return err
	}
	opened, err := f.call(ctx, http.MethodPost, "/v2/sessions", "{}")
	f.session = "/v2/sessions/" + opened.SessionHandle
	return err
}

// flinkReply has the fields that we read, of every kind of reply.
type flinkReply struct {
	SessionHandle, OperationHandle string
	NextResultURI                  string
	Results                        struct {
		Data []struct {
			Kind   string
			Fields json.RawMessage
		}
	}
	Errors []string
}

func (f *Flink) call(ctx context.Context, method, path, body string) (reply flinkReply, err error) {
	status, text, err := Request(ctx, method, f.url+path, body, nil)
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal([]byte(text), &reply)
	if status != http.StatusOK {
		return reply, fmt.Errorf("the gateway answers %d: %s", status, causes(reply.Errors))
	}
	return reply, err
}

// Execute runs a statement to its end.
func (f *Flink) Execute(ctx context.Context, statement string) error {
	result, err := f.Query(ctx, statement)
	for ; err == nil && result.next != ""; time.Sleep(50 * time.Millisecond) {
		_, err = result.Rows(ctx)
	}
	return err
}

// Query starts a statement.
func (f *Flink) Query(ctx context.Context, statement string) (*FlinkResult, error) {
	body, err := json.Marshal(map[string]string{"statement": statement})
	if err != nil {
		return nil, err
	}
	started, err := f.call(ctx, http.MethodPost, f.session+"/statements", string(body))
	return &FlinkResult{flink: f, next: f.session + "/operations/" + started.OperationHandle + "/result/0"}, err
}

// Close kills the gateway and deletes its files.
func (f *Flink) Close() {
	f.Kill()
	_ = os.RemoveAll(filepath.Dir(f.LogFile))
}

// FlinkResult is the table that a query keeps up to date.
type FlinkResult struct {
	flink *Flink
	next  string // the path of further changes, or "" when the query has ended
	rows  []string
}

// Rows returns the rows as they stand, each as a JSON array, sorted as text.
func (r *FlinkResult) Rows(ctx context.Context) ([]string, error) {
	for more := true; more && r.next != ""; {
		reply, err := r.flink.call(ctx, http.MethodGet, r.next, "")
		if err != nil {
			return nil, err
		}
		for _, change := range reply.Results.Data {
			row := string(change.Fields)
			switch at, found := slices.BinarySearch(r.rows, row); {
			case change.Kind == "INSERT" || change.Kind == "UPDATE_AFTER":
				r.rows = slices.Insert(r.rows, at, row)
			case !found:
				return nil, fmt.Errorf("the query retracts %s, which it never gave", row)
			default:
				r.rows = slices.Delete(r.rows, at, at+1)
			}
		}
		r.next, more = reply.NextResultURI, len(reply.Results.Data) > 0
	}
	return slices.Clone(r.rows), nil
}

// causes returns Java's stack traces without their frames.
func causes(traces []string) (text string) {
	for line := range strings.Lines(strings.Join(traces, "\n")) {
		if !strings.HasPrefix(line, "\t") {
			text += line
		}
	}
	return text
}
