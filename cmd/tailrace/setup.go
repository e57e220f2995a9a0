package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/internal/broker"
	"tailrace/internal/config"
	"tailrace/internal/mongodb"
)

// load reads the settings, and validates the parts that a command needs.
func load(validate func(config.Config) error) (config.Config, error) {
	values, err := givenValues()
	if err != nil {
		return config.Config{}, err
	}
	settings, err := values.Load()
	if err != nil {
		return settings, err
	}
	configureProcess(settings)
	return settings, validate(settings)
}

// configureProcess acts on the settings that concern the process as a whole.
func configureProcess(settings config.Config) {
	slog.SetDefault(newLogger(settings.Log))
	tuneCollector(int64(settings.Connector.Buffer))
}

// tuneCollector lets garbage, which is mostly spent replies, pile up to a
// ceiling above BUFFER rather than to twice a heap of a few megabytes.
func tuneCollector(buffer int64) {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(300)
		debug.SetMemoryLimit(buffer + 32<<20)
	}
}

func connectMongo(settings config.Config) (*mongodb.Client, error) {
	return mongodb.Connect(settings.Mongo, "tailrace-"+settings.Connector.Name)
}

func connectKafka(settings config.Config) (*broker.Client, error) {
	return broker.New(settings.Kafka, "tailrace-"+settings.Connector.Name)
}

// connectBoth returns the bridge's settings and its two clients, which the caller closes.
func connectBoth() (config.Config, *mongodb.Client, *broker.Client, error) {
	settings, err := load(config.Config.ForRun)
	if err != nil {
		return settings, nil, nil, err
	}
	mongo, err := connectMongo(settings)
	if err != nil {
		return settings, nil, nil, err
	}
	kafka, err := connectKafka(settings)
	if err != nil {
		mongo.Close()
		return settings, nil, nil, err
	}
	return settings, mongo, kafka, nil
}

// withCheckpoints runs a command that needs Kafka alone.
func withCheckpoints(ctx context.Context, use func(context.Context, config.Config, *checkpoint.Admin) error) error {
	settings, err := load(config.Config.ForCheckpoints)
	if err != nil {
		return err
	}
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()
	return withRetryTimeout(ctx, func(ctx context.Context) error {
		return use(ctx, settings, connector.NewCheckpoints(settings.Connector, kafka))
	})
}

// withRetryTimeout runs a command that someone waits for. Unlike the bridge it gives
// up, with the cause, once Kafka has kept failing for a while.
func withRetryTimeout(ctx context.Context, use func(context.Context) error) error {
	const timeout = 15 * time.Second
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var mu sync.Mutex
	var first, last time.Time // of the present run of failures
	err := use(broker.WithObserver(ctx, func(cause error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(last) > timeout {
			first = time.Now()
		}
		last = time.Now()
		if last.Sub(first) > timeout {
			cancel(fmt.Errorf("gave up on Kafka after %s: %w", timeout, cause))
		}
	}))
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
