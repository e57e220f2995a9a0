package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

const (
	reloads     = 5
	reloadEvery = 3 * time.Second
)

// delayAtReload writes to one collection while others are added to the settings file, and times
// each write until a read_committed consumer has it. The slowest write of a reload is how long that held it up.
func delayAtReload(instances int) func(context.Context, *trial) (result, error) {
	return func(ctx context.Context, t *trial) (result, error) {
		t.backlog.markStart()
		file := settingsFile{path: filepath.Join(t.dir, t.name+".yaml"), watch: []string{t.backlog.namespace()}}
		if err := file.add(t.backlog.db.Name() + ".quiet"); err != nil { // so that each instance has a worker
			return result{}, err
		}
		processes, err := t.startInstances(ctx, instances, file.path)
		if err != nil {
			return result{}, err
		}
		longest := make([]time.Duration, reloads+1) // the first stretch has no reload, and only warms up
		work, ctx := errgroup.WithContext(ctx)
		work.Go(func() error { return t.consumeStretches(ctx, longest) })
		work.Go(func() error {
			for stretch := range longest {
				if stretch > 0 {
					if err := file.add(fmt.Sprint(t.backlog.db.Name(), ".added", stretch)); err != nil {
						return err
					}
					for _, process := range processes {
						process.Signal(syscall.SIGHUP)
					}
				}
				if err := t.writeStretch(ctx, stretch, reloadEvery); err != nil {
					return err
				}
			}
			return t.writeStretch(ctx, len(longest), 0)
		})
		if err := work.Wait(); err != nil {
			return result{}, err
		}
		if done := strings.Count(t.process.Log(), "reloading the settings"); done != reloads {
			return result{}, fmt.Errorf("%d of %d reloads took place", done, reloads)
		}
		longest = slices.Sorted(slices.Values(longest[1:]))
		return result{text: fmt.Sprintf("held up for %d ms in the median of %d reloads, and %d ms at most",
			longest[reloads/2].Milliseconds(), reloads, longest[reloads-1].Milliseconds())}, nil
	}
}

type settingsFile struct {
	path  string
	watch []string
}

func (f *settingsFile) add(collection string) error {
	f.watch = append(f.watch, collection)
	return os.WriteFile(f.path, []byte("watch: ["+strings.Join(f.watch, ", ")+"]\n"), 0o600)
}

func (t *trial) startInstances(ctx context.Context, count int, file string) (processes []*stack.Process, err error) {
	t.contender.settings = append(slices.Clone(t.contender.settings), "WATCH", "CONFIG="+file)
	t.stop = func() {
		for _, process := range processes {
			process.Stop()
		}
	}
	for range count {
		t.process, t.url = t.command("run")
		if err := t.process.Start(ctx); err != nil {
			return processes, err
		}
		processes = append(processes, t.process)
	}
	return processes, nil
}

// writeStretch writes every 10 ms, and at least once.
func (t *trial) writeStretch(ctx context.Context, stretch int, length time.Duration) error {
	for end := time.Now().Add(length); ; time.Sleep(10 * time.Millisecond) {
		if _, err := t.backlog.first().InsertOne(ctx, bson.M{"stretch": stretch, "written": time.Now()}); err != nil || time.Now().After(end) {
			return err
		}
	}
}

// consumeStretches notes the slowest write of each stretch, until a write that is past the last.
func (t *trial) consumeStretches(ctx context.Context, longest []time.Duration) error {
	consumer, err := t.consumer()
	if err != nil {
		return err
	}
	defer consumer.Close()
	return consume(ctx, consumer, func(r harness.Record) bool {
		stretch, ours := r.Field("fullDocument", "stretch").AsInt64OK()
		if ours && int(stretch) < len(longest) {
			longest[stretch] = max(longest[stretch], time.Since(r.Field("fullDocument", "written").Time()))
		}
		return int(stretch) == len(longest)
	})
}
