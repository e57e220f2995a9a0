//go:build e2e

package group

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/internal/broker"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A fixture records what the members of one group run.
type fixture struct {
	t    *testing.T
	name string

	mu       sync.Mutex
	running  map[string][]*instance // by unit
	starts   int
	overlaps []string
	draining sync.RWMutex // locked by a test to keep units from returning
}

type instance struct {
	*Group
	proxy *harness.KafkaProxy
	stop  context.CancelFunc
	left  chan struct{}
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return &fixture{t: t, name: rand.Text(), running: map[string][]*instance{}}
}

func (s *fixture) join(plan string, units ...string) *instance {
	proxy := harness.NewKafkaProxy(s.t, harness.SharedBrokers(s.t))
	client, err := broker.New(broker.Settings{Brokers: proxy.Brokers}, "test")
	harness.Must(s.t, err)
	group, err := New(client, Member{Name: s.name, Plan: plan, Units: units}, slog.New(slog.DiscardHandler))
	harness.Must(s.t, err)
	ctx, stop := context.WithCancel(context.Background())
	a := &instance{Group: group, proxy: proxy, stop: stop, left: make(chan struct{})}
	go func() {
		defer close(a.left)
		if err := group.Run(ctx, func(ctx context.Context, unit string) { s.work(ctx, a, unit) }); err != nil {
			s.t.Error(err)
		}
	}()
	s.t.Cleanup(func() { stop(); <-a.left; client.Close() })
	return a
}

func (s *fixture) work(ctx context.Context, a *instance, unit string) {
	s.mu.Lock()
	for other, instances := range s.running {
		for _, peer := range instances {
			if other == unit || peer.member.Plan != a.member.Plan {
				s.overlaps = append(s.overlaps, unit+" beside "+other)
			}
		}
	}
	s.running[unit] = append(s.running[unit], a)
	s.starts++
	s.mu.Unlock()

	<-ctx.Done()
	s.draining.RLock()
	defer s.draining.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[unit] = slices.DeleteFunc(s.running[unit], func(other *instance) bool { return other == a })
}

func (s *fixture) awaitStatus(a *instance, what string, holds func(Status) bool) {
	s.t.Helper()
	harness.Eventually(s.t, what, func() error {
		if status := a.Status(); !holds(status) {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
}

func (s *fixture) awaitHolding(a *instance, count int) {
	s.t.Helper()
	s.awaitStatus(a, fmt.Sprint("the member runs ", count), func(status Status) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		idle := slices.ContainsFunc(status.Held, func(unit string) bool { return !slices.Contains(s.running[unit], a) })
		return status.Joined && len(status.Held) == count && !idle
	})
}

// check requires so many starts of units, and so many beside a peer.
func (s *fixture) check(starts, overlaps int) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starts != starts || len(s.overlaps) != overlaps {
		s.t.Fatalf("%d starts with the overlaps %q, want %d with %d", s.starts, s.overlaps, starts, overlaps)
	}
}

func TestJoiningAndLeavingInterruptOnlyUnitsThatMove(t *testing.T) {
	s := newFixture(t)
	first := s.join("plan", "a", "b", "c", "d")
	s.awaitHolding(first, 4)
	second := s.join("plan", "a", "b", "c", "d")
	s.awaitHolding(second, 2)
	s.awaitHolding(first, 2)
	s.check(6, 0)

	leaveRequest := first.proxy.Hold(harness.Kind(kmsg.LeaveGroup))
	first.stop()
	leaveRequest.Await()
	leaveRequest.Release()
	s.awaitHolding(second, 4)
	s.check(8, 0)
}

func TestSlowDrainOutlastsTheSessionWithoutLosingItsUnit(t *testing.T) {
	s := newFixture(t)
	owner := s.join("plan", "only")
	s.awaitHolding(owner, 1)
	heartbeats := make(chan struct{}, 1000)
	s.draining.Lock()
	owner.stop()
	standby := s.join("plan", "only")
	s.awaitHolding(standby, 0)
	standby.proxy.Observe(func(kmsg.Request) { heartbeats <- struct{}{} })
	for range 3 + shortestSession/heartbeatInterval {
		<-heartbeats
	}
	s.draining.Unlock()
	s.awaitHolding(standby, 1)
	s.check(2, 0)
}

func TestNewPlanWaitsForAllOfTheOld(t *testing.T) {
	s := newFixture(t)
	old := s.join("old", "a", "b")
	s.awaitHolding(old, 2)
	s.draining.Lock()
	newer := s.join("new", "c")
	s.awaitStatus(old, "the old member stands by", func(status Status) bool { return status.Superseded })
	s.awaitHolding(newer, 0)
	s.draining.Unlock()
	s.awaitHolding(newer, 1)

	newer.stop()
	s.awaitHolding(old, 2)
	s.check(5, 0)
}

func TestCutOffMemberKeepsRunningButIsNotConfirmed(t *testing.T) {
	s := newFixture(t)
	owner := s.join("plan", "only")
	s.awaitHolding(owner, 1)
	standby := s.join("plan", "only")
	s.awaitHolding(standby, 0)
	harness.Must(t, owner.Confirm(t.Context(), "only"))

	owner.proxy.Cut()
	s.awaitHolding(standby, 1)
	s.awaitStatus(owner, "the owner says why", func(status Status) bool {
		return !status.Joined && status.Problem != nil && len(status.Held) == 1
	})
	owner.mu.Lock()
	unit := owner.tasks["only"].ctx
	owner.mu.Unlock()
	confirmed := make(chan error)
	go func() { confirmed <- owner.Confirm(unit, "only") }()
	owner.proxy.Heal()
	if err := <-confirmed; !errors.Is(err, context.Canceled) {
		t.Fatalf("Confirm returned %v", err)
	}
	s.awaitHolding(owner, 0)
	harness.Must(t, standby.Confirm(t.Context(), "only"))
	s.check(2, 1)
}

func TestRestartAfterACrashGetsTheUnits(t *testing.T) {
	s := newFixture(t)
	crashed := s.join("plan", "only")
	s.awaitHolding(crashed, 1)
	crashed.proxy.Cut()
	crashed.stop()
	began := time.Now()
	s.awaitHolding(s.join("plan", "only"), 1)
	t.Log("assigned after", time.Since(began))
	s.check(2, 0)
}

func TestLostRepliesRestartNothing(t *testing.T) {
	s := newFixture(t)
	member := s.join("plan", "a", "b")
	s.awaitHolding(member, 2)
	for _, kind := range []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat} {
		dropped := member.proxy.DropReply(harness.Kind(kind))
		harness.Must(t, member.Confirm(t.Context(), "a"))
		dropped.Await()
	}
	harness.Must(t, member.Confirm(t.Context(), "b"))
	s.check(2, 0)
}

func TestNextGroupOfAProcessKeepsItsMemberID(t *testing.T) {
	t.Parallel()
	client, err := broker.New(broker.Settings{Brokers: harness.SharedBrokers(t)}, "test")
	harness.Must(t, err)
	defer client.Close()
	var membership Membership
	var ids []string
	name := rand.Text()
	for _, plan := range []string{"first", "second", "first"} {
		group, err := New(client, Member{Name: name, Plan: plan, Units: []string{plan}, Membership: &membership}, slog.New(slog.DiscardHandler))
		harness.Must(t, err)
		ctx, stop := context.WithTimeout(t.Context(), harness.Patience)
		harness.Must(t, group.Run(ctx, func(context.Context, string) { stop() }))
		if stop(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Fatalf("the plan %s did not run", plan)
		}
		ids = append(ids, membership.last.memberID)
	}
	membership.Leave(t.Context())
	if len(slices.Compact(ids)) != 1 {
		t.Errorf("the member ids are %q", ids)
	}
}
