// Package simulation runs the real connector over a MongoDB and a Kafka in
// memory, on the clock of testing/synctest, and checks what consumers then find.
// It is for tests. What it does not run is sink, internal/source, internal/group
// and the checkpoint topic's reader, whose promises its servers keep.
package simulation

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

// Simulation is two servers and the instances of one connector. One goroutine
// drives it, inside a synctest bubble.
type Simulation struct {
	t       *testing.T
	world   *world
	oplog   *oplog
	cluster *cluster

	running   *process // nil while none is
	frozen    []*process
	bridge    *connector.Connector // the last one started
	started   int
	startedAt time.Time
	asked     int
	drifts    bool
	story     story
}

// story is the steps and the instances' log lines, in order.
type story struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *story) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(line)
}

// New returns empty servers. A test that fails prints the seed and the story.
func New(t *testing.T, seed uint64) *Simulation {
	s := &Simulation{t: t, world: &world{seed: seed}, oplog: newOplog(), cluster: newCluster()}
	t.Cleanup(func() {
		s.Thaw()
		s.Kill()
		if t.Failed() {
			t.Logf("seed %d:\n%s", seed, s.Story())
		}
	})
	return s
}

// Story returns the steps so far, with what the instances logged.
func (s *Simulation) Story() string {
	s.story.mu.Lock()
	defer s.story.mu.Unlock()
	return s.story.text.String()
}

// step changes the servers or the processes at an instant of its own.
func (s *Simulation) step(what string, act func()) {
	time.Sleep(s.world.latency("step") / 8)
	fmt.Fprintf(&s.story, "%s %s\n", time.Now().Format("04:05.000000"), what)
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	act()
}

// Namespace returns a collection's namespace. There is one database, db.
func Namespace(collection string) change.Namespace {
	return change.Namespace{Database: "db", Collection: collection}
}

var loaded sync.Map // plan.Settings by their variables, since reading them takes longer than a history

// Settings reads variables, which are given without their prefix.
func Settings(t *testing.T, variables ...string) plan.Settings {
	key := strings.Join(variables, "\n")
	if settings, found := loaded.Load(key); found {
		return settings.(plan.Settings)
	}
	environment := []string{"TAILRACE_NAME=test", "TAILRACE_BUFFER=1MiB"}
	for _, variable := range variables {
		environment = append(environment, "TAILRACE_"+variable)
	}
	settings, err := config.Load(environment)
	if err == nil {
		err = settings.ForRun()
	}
	if err != nil {
		t.Fatal(err)
	}
	loaded.Store(key, settings.Connector)
	return settings.Connector
}

func (s *Simulation) newProcess(stop context.CancelFunc) *process {
	s.started++
	return &process{world: s.world, name: strconv.Itoa(s.started), stop: stop, ended: make(chan struct{})}
}

func (s *Simulation) sourceOf(p *process) func(comment string) connector.Source {
	return func(comment string) connector.Source { return mongoClient{p, s.oplog, comment} }
}

// Source returns the simulated MongoDB, for a connector that the test runs itself.
func (s *Simulation) Source() func(comment string) connector.Source {
	return s.sourceOf(s.newProcess(func() {}))
}

// Start stops the instance that runs, if any, and starts one with some variables.
func (s *Simulation) Start(variables ...string) {
	s.Stop()
	ctx, stop := context.WithCancel(context.Background())
	p := s.newProcess(stop)
	log := slog.New(slog.NewTextHandler(&s.story, nil)).With("instance", p.name)
	bridge := connector.New(Settings(s.t, variables...), s.sourceOf(p), kafkaClient{p, s.cluster}, log)
	s.step(fmt.Sprintf("start instance %s with %s", p.name, variables), func() {})
	s.running = p
	s.startedAt = time.Now()
	s.bridge = bridge
	go func() {
		defer close(p.ended)
		p.err = bridge.Run(ctx)
	}()
}

// Status returns that of the instance which was started last.
func (s *Simulation) Status() connector.Status { return s.bridge.Status() }

// Exited reports whether the instance has ended by itself, and with what.
func (s *Simulation) Exited() (bool, error) {
	select {
	case <-s.running.ended:
		return true, s.running.err
	default:
		return false, nil
	}
}

// Stop is SIGTERM, and waits for the instance to end.
func (s *Simulation) Stop() {
	if s.running == nil {
		return
	}
	s.step("stop", s.running.stop)
	<-s.running.ended
	s.running = nil
}

// Kill is SIGKILL.
func (s *Simulation) Kill() {
	if s.running != nil {
		s.kill(s.running)
		s.running = nil
	}
}

func (s *Simulation) kill(p *process) {
	s.step("kill instance "+p.name, func() {
		p.killed = true
		p.stop()
	})
	<-p.ended
}

// KillAfter has the instance die when so many more of its requests and replies have travelled.
func (s *Simulation) KillAfter(count int) {
	s.step(fmt.Sprintf("kill after %d requests and replies", count), func() { s.running.killAfter = count })
}

// Freeze stops the instance with its requests in hand, and has the group replace it.
func (s *Simulation) Freeze() {
	p := s.running
	s.step("freeze instance "+p.name, func() {
		p.thawed = make(chan struct{})
		p.replaced = true
	})
	s.frozen = append(s.frozen, p)
	s.running = nil
}

// Thaw lets each frozen instance do what it can for a while, and then kills it.
func (s *Simulation) Thaw() {
	for _, p := range s.frozen {
		s.step("thaw instance "+p.name, func() {
			close(p.thawed)
			p.thawed = nil
		})
		time.Sleep(300 * time.Millisecond)
		s.kill(p)
	}
	s.frozen = nil
}

// State returns the stored checkpoints.
func (s *Simulation) State() checkpoint.State {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.cluster.state.Clone()
}

// Settle waits until the stored checkpoints cover every write, or the instance has
// exited. A collection that is parked counts as covered.
func (s *Simulation) Settle() {
	var last change.Position
	s.step("settle", func() {
		s.oplog.noop()
		last = change.At(s.oplog.last().time)
	})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		time.Sleep(500 * time.Millisecond)
		if exited, _ := s.Exited(); exited || s.covers(last) {
			return
		}
	}
	s.t.Fatalf("the connector makes no progress: %q", s.Status().NotReady)
}

func (s *Simulation) covers(last change.Position) bool {
	status, state := s.Status(), s.State()
	for _, worker := range status.Workers {
		stored := state.Workers[worker.Name]
		behind := stored.Report.Activity == checkpoint.Running && stored.Selector.Include.Open() && stored.Position < last
		if worker.Activity == "" || stored.Report.Activity == "" || behind {
			return false
		}
	}
	for namespace, record := range state.Collections {
		if record.Parked != nil && time.Since(s.startedAt) < 3*time.Second { // its new try may be under way
			return false
		}
		running := record.Parked == nil && state.Workers[record.Worker].Report.Activity == checkpoint.Running
		if running && (record.Condition() != "streaming" || state.Position(namespace) < last) {
			return false
		}
	}
	for _, request := range state.Requests { // one can wait for a snapshot, which a parked collection does not take
		record := state.Collections[request.Namespace]
		if parked := record.Parked != nil || state.Workers[record.Worker].Report.Activity == checkpoint.Parked; !parked || request.Copy == nil {
			return false
		}
	}
	return len(status.Workers) > 0
}
