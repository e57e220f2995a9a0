package supervise

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"

	"tailrace/internal/group"
)

// Starting is the reason for which an instance, or a worker, is not ready at first.
const Starting = "starting"

// ErrDone is what a task returns to end its instance without a fault.
var ErrDone = errors.New("done")

// Name names this process for people.
func Name() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}

// Group assigns units of work to the instances that share a name. *group.Group is the one in Kafka.
type Group interface {
	Run(ctx context.Context, work func(ctx context.Context, unit string)) error
	Confirm(ctx context.Context, unit string) error
	Status() group.Status
}

// Instance runs the units that a group assigns to this process, and keeps a
// Monitor for each worker. Its zero value is ready for use.
type Instance[Monitor any] struct {
	mu       sync.Mutex
	group    Group
	monitors map[string]Monitor
}

// Run calls work for each assigned unit, beside some tasks, until ctx ends or
// one of them returns an error. It returns that error, unless it is ErrDone or ctx has ended.
func (i *Instance[Monitor]) Run(ctx context.Context, membership Group, work func(ctx context.Context, unit string) error,
	tasks ...func(context.Context) error) error {
	i.mu.Lock()
	i.group = membership
	i.mu.Unlock()

	running, end := context.WithCancelCause(ctx)
	endOn := func(err error) {
		if err != nil {
			end(err)
		}
	}
	var background sync.WaitGroup
	for _, task := range tasks {
		background.Go(func() { endOn(task(running)) })
	}
	endOn(membership.Run(running, func(ctx context.Context, unit string) { endOn(work(ctx, unit)) }))
	end(ErrDone)
	background.Wait()
	if err := context.Cause(running); !errors.Is(err, ErrDone) {
		return UnlessStopped(ctx, err)
	}
	return nil
}

// Hold lists a worker's monitor until release is called.
func (i *Instance[Monitor]) Hold(worker string, monitor Monitor) (release func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.monitors == nil {
		i.monitors = map[string]Monitor{}
	}
	i.monitors[worker] = monitor
	return func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		delete(i.monitors, worker)
	}
}

// Monitors returns those of the workers that run here, by name.
func (i *Instance[Monitor]) Monitors() map[string]Monitor {
	i.mu.Lock()
	defer i.mu.Unlock()
	return maps.Clone(i.monitors)
}

// Standing returns why the instance is not ready, apart from its workers' own
// problems, or else why it stands by. Both are "" for one that is at work.
// started reports whether a unit's workers are held, and idle is the reason for
// standing by when no other instance has superseded this one.
func (i *Instance[Monitor]) Standing(started func(unit string) bool, idle string) (notReady, standby string) {
	i.mu.Lock()
	membership, working := i.group, len(i.monitors) > 0
	i.mu.Unlock()
	if membership == nil {
		return Starting, ""
	}
	member := membership.Status()
	switch {
	case !member.Joined && member.Problem != nil:
		return "joining the group: " + member.Problem.Error(), ""
	case !member.Joined && !working:
		return "joining the group", ""
	}
	for _, unit := range member.Held {
		if !started(unit) {
			return Starting, ""
		}
	}
	switch {
	case working:
		return "", ""
	case member.Superseded:
		return "", "another instance runs with other settings"
	}
	return "", idle
}
