// Package group spreads units of work over the instances that share a name.
//
// A unit is never given to a member while a live member holds it, and no unit
// of a new plan while any of another is held. Only units that move are
// interrupted. Membership does not fence: a member that is cut off keeps running
// its units, and their transactions tell them when they have been replaced.
package group

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"tailrace/internal/broker"
)

const logInterval = 30 * time.Second

// Member is one instance of a connector.
type Member struct {
	Name     string   // the connector's; the group id is "tailrace."+Name
	Instance string   // host:pid, for people
	Plan     string   // hash of the settings
	Units    []string // the plan's workers
	Inputs   Inputs
	// Known has the plans that are known to have run, oldest first. None of them displaces a live member.
	Known []string
	// Membership, if set, is shared with the members that this process has before and after this one.
	Membership *Membership
}

// Status is a member's state in its group.
type Status struct {
	Joined     bool
	Superseded bool // it stands by because another plan runs
	Held       []string
	Problem    error // why it has not joined
}

// Group is one member's part in a group.
type Group struct {
	member      Member
	started     time.Time
	coordinator *broker.Coordinator
	log         *slog.Logger
	rejoin      chan struct{} // holds a signal when the subscription has changed

	mu         sync.Mutex
	tasks      map[string]*task
	serial     uint64        // of the latest subscription
	answered   uint64        // the serial of the subscription that the latest assignment answers
	rebalanced chan struct{} // closed and replaced at each assignment
	generation int32
	running    string   // the plan that ran in that generation
	known      []string // the plans that the group has seen
	leaving    bool
	status     Status // without Held
	loggedAt   time.Time
}

// A task is a unit whose work has not returned.
type task struct {
	ctx     context.Context
	stop    context.CancelFunc
	revoked int32 // once an assignment has lacked it, the last generation that gave it
}

// New returns a member that has not joined yet.
func New(client *broker.Client, member Member, log *slog.Logger) (*Group, error) {
	if member.Name == "" {
		return nil, errors.New("a group needs a name")
	}
	member.Units = slices.Compact(slices.Sorted(slices.Values(member.Units)))
	return &Group{
		member: member, started: time.Now(), coordinator: client.GroupCoordinator(member.GroupID()), log: log,
		rejoin: make(chan struct{}, 1), tasks: map[string]*task{}, rebalanced: make(chan struct{}),
		known: member.Known, status: Status{Problem: errors.New("joining the Kafka group")},
	}, nil
}

// GroupID returns the id by which Kafka knows the group.
func (m Member) GroupID() string { return "tailrace." + m.Name }

// Run calls work in a goroutine for each unit that this member is given, and
// ends that context when the unit moves or ctx ends. The unit counts as held
// until work returns. When ctx ends, Run stays in the group until every unit has
// drained, leaves it, and returns nil. It returns a *setting.Error if a
// connector that reads none of the same inputs runs under the same name.
func (g *Group) Run(ctx context.Context, work func(ctx context.Context, unit string)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var units sync.WaitGroup
	s := &session{
		group: g,
		start: func(unit string) { g.startTask(ctx, &units, unit, work) },
		stop:  stop,
	}
	g.member.Membership.resume(s)
	membership, stopHeartbeats := context.WithCancel(context.WithoutCancel(ctx))
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() { s.run(broker.WithObserver(membership, g.onFailure)) })
	<-ctx.Done()
	g.setLeaving()
	units.Wait()
	stopHeartbeats()
	heartbeats.Wait()
	g.member.Membership.end(context.WithoutCancel(ctx), s)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.status = Status{Problem: errors.New("left the Kafka group")}
	return s.refusal
}

// Confirm returns nil once a generation that began after the call has this
// member still holding the unit. Otherwise it blocks until ctx, the unit's, ends.
func (g *Group) Confirm(ctx context.Context, unit string) error {
	g.mu.Lock()
	before := g.serial
	g.askToRejoin()
	g.mu.Unlock()
	for {
		g.mu.Lock()
		held := g.tasks[unit]
		confirmed := g.answered > before && held != nil && held.ctx.Err() == nil
		rebalanced := g.rebalanced
		g.mu.Unlock()
		if confirmed {
			return nil
		}
		select {
		case <-rebalanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Status returns the member's state now.
func (g *Group) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	status := g.status
	status.Held = slices.Sorted(maps.Keys(g.tasks))
	return status
}

// askToRejoin needs mu, so that subscription cannot take the signal without the change.
func (g *Group) askToRejoin() {
	select {
	case g.rejoin <- struct{}{}:
	default:
	}
}

// setLeaving lets no further unit start.
func (g *Group) setLeaving() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaving = true
}

func (g *Group) subscription() subscription {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-g.rejoin:
	default:
	}
	g.serial++
	revoked := map[string]int32{}
	for unit, held := range g.tasks {
		if held.revoked != 0 {
			revoked[unit] = held.revoked
		}
	}
	return subscription{
		Instance: g.member.Instance, Started: g.started.UnixNano(), Plan: g.member.Plan, Units: g.member.Units,
		Held: slices.Sorted(maps.Keys(g.tasks)), Generation: g.generation, Leaving: g.leaving, Serial: g.serial, Revoked: revoked,
		Inputs: g.member.Inputs, Running: g.running, Known: g.known,
	}
}

// onAssignment stops the units that are not in an assignment and starts those that are new.
// One that is still draining is started by the rebalance that its end asks for.
func (g *Group) onAssignment(given assignment, answers subscription, generation int32, start func(unit string)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for unit, held := range g.tasks {
		if !slices.Contains(given.Units, unit) {
			held.stop()
			held.revoked = cmp.Or(held.revoked, g.generation)
		}
	}
	for _, unit := range given.Units {
		if _, known := slices.BinarySearch(g.member.Units, unit); known && !g.leaving && g.tasks[unit] == nil {
			start(unit)
		}
	}
	if given.Superseded && given.Conflict == "" && !g.status.Superseded && !g.leaving {
		g.log.Warn("standing by: instances with other settings have replaced these; to roll back, stop them", "group", g.member.GroupID())
	}
	g.status = Status{Joined: true, Superseded: given.Superseded}
	g.generation = generation
	if given.Conflict == "" {
		g.running = given.Running
	}
	g.known = remember(slices.Clone(g.known), given.Known...)
	g.answered = answers.Serial
	close(g.rebalanced)
	g.rebalanced = make(chan struct{})
}

// startTask needs mu.
func (g *Group) startTask(ctx context.Context, units *sync.WaitGroup, unit string, work func(context.Context, string)) {
	unitCtx, stop := context.WithCancel(ctx)
	g.tasks[unit] = &task{ctx: unitCtx, stop: stop}
	units.Go(func() {
		defer stop()
		work(unitCtx, unit)
		<-unitCtx.Done() // work that ends early is not started again
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.tasks, unit)
		if ctx.Err() == nil {
			g.askToRejoin()
		}
	})
}

// onFailure notes why the coordinator cannot be reached, and logs that now and then.
func (g *Group) onFailure(problem error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.status.Problem == nil || time.Since(g.loggedAt) > logInterval {
		g.log.Warn("cannot reach the Kafka group; retrying", "group", g.member.GroupID(), "error", problem)
		g.loggedAt = time.Now()
	}
	g.status.Joined = false
	g.status.Problem = problem
}

// onHeartbeat notes that the coordinator still counts this member in.
func (g *Group) onHeartbeat() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.status.Joined = true
	g.status.Problem = nil
}
