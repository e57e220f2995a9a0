// Package doctor checks both ends of a bridge. It changes nothing on either,
// ends within Timeout whatever they do, and never reports a check that it
// could not make as passed.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

const (
	// Timeout leaves time to disconnect within ten seconds.
	Timeout = 7 * time.Second
	// firstTimeout is for what other checks wait on, so that one slow end leaves time for the other's.
	firstTimeout = 5 * time.Second
)

var (
	errNoMongo = errors.New("needs a usable MongoDB")
	errNoKafka = errors.New("needs a connection to Kafka")
)

// checker is one run of all checks. They run at once, and share what several need
// through functions that ask only the first time.
type checker struct {
	settings plan.Settings
	mongo    source.Reader
	kafka    *broker.Client
	seeds    int // brokers in the settings

	inventory func() inventory
	oplog     func() (oplogSpan, error)
	cluster   func() (cluster, error)
	stored    func() (checkpoint.State, error)
	topics    func() ([]topic, error)
}

type check struct {
	area, name string
	run        func(context.Context) findings
}

func (e *checker) checks() []check {
	return []check{
		{"mongodb", "connection", e.checkMongo},
		{"mongodb", "topology", e.checkTopology},
		{"mongodb", "collections", e.withInventory(e.checkCollections)},
		{"mongodb", "privileges", e.withInventory(e.checkPrivileges)},
		{"mongodb", "oplog", e.withInventory(e.checkOplog)},
		{"mongodb", "catch-up", e.withInventory(e.checkCatchUp)},
		{"mongodb", "images", e.withInventory(e.checkImages)},
		{"mongodb", "formats", e.withInventory(e.checkFormats)},
		{"mongodb", "hidden fields", e.withInventory(e.checkHiddenFields)},
		{"mongodb", "routing", e.withInventory(e.checkRouting)},
		{"mongodb", "pipelines", e.withInventory(e.checkPipelines)},
		{"mongodb", "filters", e.withInventory(e.checkFilters)},
		{"mongodb", "cursors", e.withInventory(checkCursors)},
		{"mongodb", "shard keys", e.withInventory(e.checkShardKeys)},
		{"mongodb", "idle shards", e.withInventory(e.checkIdleShards)},
		{"mongodb", "schemas", e.withInventory(e.checkSchemas)},
		{"kafka", "connection", e.checkKafka},
		{"kafka", "protocol", e.connected(checkProtocol)},
		{"kafka", "coordinators", e.connected(e.checkCoordinators)},
		{"kafka", "acls", e.withTopics(e.checkACLs)},
		{"kafka", "connector name", e.connected(e.checkName)},
		{"kafka", "checkpoint topic", e.withTopics(checkCheckpointTopic)},
		{"kafka", "compaction", e.withTopics(e.checkCompaction)},
		{"kafka", "positions", e.checkPositions},
		{"kafka", "topics", e.withTopics(checkTopics)},
		{"kafka", "topic owners", e.withTopics(e.checkOwners)},
		{"kafka", "replicas", e.withTopics(checkReplicas)},
		{"kafka", "topic settings", e.withTopics(e.checkTopicConfig)},
		{"kafka", "message size", e.withTopics(e.checkSizes)},
		{"kafka", "topic names", e.withTopics(checkCollisions)},
	}
}

// Examine returns the findings of every check that applies, in a fixed order.
func Examine(ctx context.Context, settings plan.Settings, mongo *mongodb.Client, kafka *broker.Client, seeds int) []Finding {
	ctx, cancel := withTimeout(ctx, Timeout)
	defer cancel()
	first, cancel := withTimeout(ctx, firstTimeout)
	defer cancel()
	e := &checker{settings: settings, mongo: source.NewReader(mongo, "tailrace doctor"), kafka: kafka, seeds: seeds}
	e.inventory = sync.OnceValue(func() inventory { return e.takeInventory(first) })
	e.oplog = sync.OnceValues(func() (oplogSpan, error) { return e.readOplog(ctx) })
	e.cluster = sync.OnceValues(func() (cluster, error) { return e.readCluster(first) })
	e.stored = sync.OnceValues(func() (checkpoint.State, error) { return e.readStored(first) })
	e.topics = sync.OnceValues(func() ([]topic, error) { return e.readTopics(ctx) })

	checks := e.checks()
	results := make([]findings, len(checks))
	var running sync.WaitGroup
	for i, c := range checks {
		running.Go(func() {
			results[i] = c.run(ctx)
			for j := range results[i] {
				results[i][j].Area = c.area
				results[i][j].Check = c.name
			}
		})
	}
	running.Wait()
	return slices.Concat(results...)
}

// withTimeout cancels rather than sets a deadline, under which MongoDB's driver would retry and hide the cause.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within %s", timeout)) })
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// explained replaces a bare cancellation with its cause.
func explained(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
