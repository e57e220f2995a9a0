// Package stack runs real MongoDB and Kafka servers on free loopback ports for
// tests, the demo and the benchmark.
//
// A Start function installs what is missing into the user's cache and returns
// once the servers accept work. Close ends them and deletes their data. On
// Linux they also die with the process that started them.
package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// These variables name running servers that tests use instead of starting
// their own. They lack the product's prefix, under which unknown names are errors.
const (
	MongoVariable = "E2E_MONGO_URI"
	KafkaVariable = "E2E_KAFKA_BROKERS"
)

// Pair is a one-member replica set and a one-node Kafka cluster.
type Pair struct {
	MongoURI string
	Brokers  []string
	Close    func()
}

// StartPair starts a Pair. Where the servers can neither be found nor
// installed, it runs those of the compose file with Docker.
func StartPair(ctx context.Context) (*Pair, error) {
	var (
		mongo *Mongo
		kafka *Kafka
	)
	starts, startCtx := errgroup.WithContext(ctx)
	starts.Go(func() (err error) {
		mongo, err = StartMongo(startCtx, MongoOptions{})
		return err
	})
	starts.Go(func() (err error) {
		kafka, err = StartKafka(startCtx, KafkaOptions{})
		return err
	})
	err := starts.Wait()
	closeBoth := func() {
		mongo.Close()
		kafka.Close()
	}
	if err == nil {
		return &Pair{MongoURI: mongo.URI, Brokers: kafka.Brokers(), Close: closeBoth}, nil
	}
	closeBoth()
	if _, noDocker := exec.LookPath("docker"); errors.Is(err, errNoInstaller) && noDocker == nil {
		return composePair(ctx, err)
	}
	return nil, err
}

// composePair runs the compose file's servers, as a project of its own so that
// Close cannot delete the data of a stack that the user brought up.
func composePair(ctx context.Context, reason error) (*Pair, error) {
	root, err := checkout(ctx)
	if err != nil {
		return nil, err
	}
	mongoPort, kafkaPort := FreePort(), FreePort()
	compose := func(ctx context.Context, args ...string) error {
		project := []string{"compose", "--project-name", fmt.Sprint("tailrace-e2e-", mongoPort)}
		cmd := exec.CommandContext(ctx, "docker", append(project, args...)...)
		cmd.Dir = root
		cmd.Env = append(os.Environ(), fmt.Sprint("MONGO_PORT=", mongoPort), fmt.Sprint("KAFKA_PORT=", kafkaPort))
		return run(cmd)
	}
	down := func() { _ = compose(context.WithoutCancel(ctx), "down", "--volumes") }
	if err := compose(ctx, "up", "--detach", "--wait", "mongodb", "kafka"); err != nil {
		down()
		return nil, errors.Join(reason, err)
	}
	return &Pair{
		MongoURI: "mongodb://" + loopback(mongoPort) + "/?directConnection=true",
		Brokers:  []string{loopback(kafkaPort)},
		Close:    down,
	}, nil
}

// checkout returns the top of the checkout that holds the working directory.
func checkout(ctx context.Context) (string, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "tailrace").Output()
	if err != nil {
		return "", fmt.Errorf("find the product's module: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}

// run waits for a command, whose output is worth reading only when it fails.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, lastLines(string(output), 30))
	}
	return nil
}
