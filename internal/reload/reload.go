// Package reload runs a service under one version of its settings after another.
//
// The next version is checked while the present one runs, and starts only when that has
// drained and stored its positions. So a reload is a clean restart inside the
// process, and keeps the same promises. Settings that are refused interrupt nothing.
package reload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"tailrace/internal/config"
	"tailrace/internal/setting"
	"tailrace/internal/supervise"
)

const (
	checkTimeout = 15 * time.Second
	// retryAfter is for settings that could not be checked, which may be the fault of a server.
	retryAfter = 5 * time.Second
	// probation is how long after a reload a failure brings the earlier settings back, and does not end the process.
	probation = time.Minute
)

// Service is the bridge, or apply, under one version of the settings.
type Service interface {
	// Check tries the settings against the servers, and interrupts nothing that runs.
	Check(ctx context.Context) error
	// Run returns once ctx has ended and the positions are stored.
	Run(ctx context.Context) error
	Close()
}

// Source is where the settings come from.
type Source struct {
	Path        string // "" without a file
	Text        []byte // of the file, at the start
	Environment []string
	Signals     <-chan os.Signal
}

// Version is one version of the settings, and its service.
type Version[S Service] struct {
	Values   config.Values
	Settings config.Config
	Service  S
}

// Runner runs one version after another.
type Runner[S Service] struct {
	source  Source
	file    *file
	process *supervise.Process
	build   func(config.Config) (S, error)

	current atomic.Pointer[Version[S]]
	closing sync.WaitGroup
}

// New builds the first version. build validates the settings, and does no I/O.
func New[S Service](source Source, process *supervise.Process, build func(config.Config) (S, error)) (*Runner[S], error) {
	r := &Runner[S]{source: source, file: newFile(source.Path, source.Text), process: process, build: build}
	values, err := config.Read(source.Path, source.Text, source.Environment)
	if err != nil {
		return nil, err
	}
	first, err := r.newVersion(values)
	r.current.Store(first)
	return r, err
}

func (r *Runner[S]) newVersion(values config.Values) (*Version[S], error) {
	settings, err := values.Load()
	if err != nil {
		return nil, err
	}
	if running := r.Current(); running != nil {
		if err := settings.CheckReload(running.Settings); err != nil {
			return nil, err
		}
	}
	service, err := r.build(settings)
	if err != nil {
		return nil, err
	}
	return &Version[S]{values, settings, service}, nil
}

// Current returns the version that runs. It is safe to call at any time.
func (r *Runner[S]) Current() *Version[S] { return r.current.Load() }

// Run returns when ctx ends, or a service does by itself. start is called as each version starts.
func (r *Runner[S]) Run(ctx context.Context, start func(*Version[S])) error {
	defer r.closing.Wait()
	defer r.process.Membership().Leave(context.WithoutCancel(ctx))
	var earlier *Version[S]
	for {
		current, began := r.Current(), time.Now()
		start(current)
		next, err := r.runUntilReplaced(ctx, current)
		err = current.Values.Locate(err)
		r.closing.Go(current.Service.Close)
		switch {
		case next != nil && ctx.Err() != nil:
			next.Service.Close()
			return nil
		case next != nil:
			earlier = current
			r.process.SetRefusal("")
		case err != nil && earlier != nil && time.Since(began) < probation:
			r.refuse(err)
			if next, _ = r.newVersion(earlier.Values); next == nil {
				return err
			}
			earlier = nil
		default:
			return err
		}
		r.current.Store(next)
	}
}

func (r *Runner[S]) runUntilReplaced(ctx context.Context, current *Version[S]) (next *Version[S], err error) {
	ctx, stop := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	waiting.Go(func() {
		defer stop()
		next = r.awaitNext(ctx)
	})
	err = current.Service.Run(ctx)
	stop()
	waiting.Wait()
	return next, err
}

// awaitNext returns a version that has passed every check, or nil when ctx ends.
func (r *Runner[S]) awaitNext(ctx context.Context) *Version[S] {
	var retry <-chan time.Time
	for {
		read, forced := r.file.await(ctx, r.source.Signals, retry)
		if ctx.Err() != nil {
			return nil
		}
		next, err := r.prepare(ctx, read, forced)
		retry = nil
		switch {
		case next != nil:
			slog.Info("reloading the settings")
			return next
		case err == nil:
			r.process.SetRefusal("")
			slog.Info("the settings file has changed, and means the same as the settings that run", "overridden", r.Current().Values.Overridden)
		case ctx.Err() != nil:
		case setting.IsError(err):
			r.refuse(err)
		default:
			r.refuse(fmt.Errorf("%w; trying again every %s", err, retryAfter))
			retry = time.After(retryAfter)
		}
	}
}

// prepare returns neither a version nor an error if there is nothing to do. A forced
// reload always has something, since the files that the settings name may have changed.
func (r *Runner[S]) prepare(ctx context.Context, read contents, forced bool) (*Version[S], error) {
	if read.err == nil && len(read.text) == 0 && len(r.source.Text) > 0 {
		read.err = config.FileError(r.source.Path, errors.New("the file is empty"))
	}
	if read.err != nil {
		return nil, read.err
	}
	values, err := config.Read(r.source.Path, read.text, r.source.Environment)
	if err != nil || !forced && values.Equal(r.Current().Values) {
		return nil, err
	}
	next, err := r.newVersion(values)
	if err != nil {
		return nil, values.Locate(err)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err = next.Service.Check(ctx); err == nil {
		return next, nil
	}
	next.Service.Close()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("the servers did not answer the checks within %s: %w", checkTimeout, err)
	}
	return nil, values.Locate(err)
}

func (r *Runner[S]) refuse(err error) {
	cause := fmt.Sprintf("%.1000s", err) // every checkpoint has it
	if cause != r.process.Refusal() {
		slog.Error("the new settings are refused, and the earlier ones run on", "cause", cause)
	}
	r.process.SetRefusal(cause)
}
