package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// Debezium 3.6 does not start on Kafka Connect 4.4.
const (
	ConnectVersion  = "4.3.2"
	DebeziumVersion = "3.6.1.Final"
)

// ConnectOptions describes a Kafka Connect worker, which always has Debezium's MongoDB connector.
type ConnectOptions struct {
	Brokers    []string
	Plugins    []string          // folders of jars, one for each further connector
	Properties map[string]string // override the stack's own
	FullSpeed  bool              // the optimising compiler and a large heap, for measurements
}

// Connect is a distributed Kafka Connect cluster of one worker.
type Connect struct {
	*Process
	URL          string
	OffsetsTopic string
}

// StartConnect starts a worker with its own group and topics.
func StartConnect(ctx context.Context, options ConnectOptions) (*Connect, error) {
	java, err := javaProgram(ctx, JavaRelease)
	if err != nil {
		return nil, err
	}
	jars, err := fromMaven(ctx, "connect-"+ConnectVersion, []string{"org.apache.kafka:connect-runtime:" + ConnectVersion, log4jBinding, log4jCore})
	if err != nil {
		return nil, err
	}
	debezium, err := fromMaven(ctx, "debezium-"+DebeziumVersion,
		[]string{"io.debezium:debezium-connector-mongodb:" + DebeziumVersion}, "-DexcludeGroupIds=org.apache.kafka")
	if err != nil {
		return nil, err
	}
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	flags, file, port := quickStartJVM, filepath.Join(dir, "connect.properties"), FreePort()
	if options.FullSpeed {
		flags = fullJVM
	}
	c := &Connect{URL: "http://" + loopback(port), OffsetsTopic: fmt.Sprint("connect-", filepath.Base(dir), "-offsets")}
	c.Process = &Process{
		Command: javaCommand(java, jars, flags, []string{"org.apache.kafka.connect.cli.ConnectDistributed", file}),
		LogFile: filepath.Join(dir, "connect.log"),
		Ready:   Answers(c.URL + "/health"),
	}
	options.Plugins = append([]string{debezium}, options.Plugins...)
	if err := c.boot(ctx, file, options); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Connect) boot(ctx context.Context, file string, options ConnectOptions) error {
	// Connect takes each folder inside plugin.path for one plugin.
	plugins := filepath.Join(filepath.Dir(file), "plugins")
	if err := os.Mkdir(plugins, 0o700); err != nil {
		return err
	}
	for i, plugin := range options.Plugins {
		plugin, err := filepath.Abs(plugin)
		if err != nil {
			return err
		}
		if err := os.Symlink(plugin, filepath.Join(plugins, fmt.Sprint(i))); err != nil {
			return err
		}
	}
	group := strings.TrimSuffix(c.OffsetsTopic, "-offsets")
	properties := map[string]string{
		"bootstrap.servers":                 strings.Join(options.Brokers, ","),
		"listeners":                         c.URL,
		"group.id":                          group,
		"plugin.path":                       plugins,
		"plugin.discovery":                  "service_load",
		"key.converter":                     "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":                   "org.apache.kafka.connect.storage.StringConverter",
		"config.storage.topic":              group + "-configs",
		"config.storage.replication.factor": "-1",
		"offset.storage.topic":              c.OffsetsTopic,
		"offset.storage.replication.factor": "-1",
		"offset.storage.partitions":         "1",
		"status.storage.topic":              group + "-status",
		"status.storage.replication.factor": "-1",
		"status.storage.partitions":         "1",
	}
	if len(options.Plugins) > 1 {
		// MongoDB's connector has no service manifest, and is found only by the slow scan.
		properties["plugin.discovery"] = "hybrid_warn"
	}
	maps.Copy(properties, options.Properties)
	if err := writeProperties(file, properties); err != nil {
		return err
	}
	return c.Start(ctx)
}

// Put creates or changes a connector.
func (c *Connect) Put(ctx context.Context, name string, config map[string]string) error {
	body, err := json.Marshal(config)
	if err != nil {
		return err
	}
	_, err = c.Call(ctx, http.MethodPut, "/connectors/"+name+"/config", string(body))
	return err
}

// TaskRuns returns nil once a connector's task runs, and otherwise its status.
func (c *Connect) TaskRuns(ctx context.Context, name string) error {
	status, err := c.Call(ctx, http.MethodGet, "/connectors/"+name+"/tasks/0/status", "")
	if err == nil && !strings.Contains(status, `"state":"RUNNING"`) {
		return fmt.Errorf("the task of %s is not running: %s", name, status)
	}
	return err
}

// Call makes a request of the REST API, and turns a refusal into an error.
func (c *Connect) Call(ctx context.Context, method, path, body string) (string, error) {
	status, reply, err := Request(ctx, method, c.URL+path, body, http.Header{"Content-Type": {"application/json"}})
	if err == nil && status >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s answers %d: %s", method, path, status, reply)
	}
	return reply, err
}

// Close kills the worker and deletes its files.
func (c *Connect) Close() {
	c.Kill()
	_ = os.RemoveAll(filepath.Dir(c.LogFile))
}
