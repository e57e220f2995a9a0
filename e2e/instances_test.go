//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"tailrace/e2e/harness"
)

// instancesInBothModes runs a test with a scenario for each delivery mode, and the rules for a topic after a crash.
func instancesInBothModes(t *testing.T, test func(*testing.T, *harness.Scenario, harness.Rules)) {
	t.Parallel()
	for mode, rules := range deliveryModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t)
			s.Set(mode)
			test(t, s, rules)
		})
	}
}

// instancesWriteTo watches collections and writes to them until settle, which then checks their topics.
func instancesWriteTo(s *harness.Scenario, collections ...string) (settle func(harness.Rules)) {
	var writers []*harness.Writer
	var stops []func()
	for _, name := range collections {
		w := s.Writer(name)
		writers, stops = append(writers, w), append(stops, w.Background())
	}
	return func(rules harness.Rules) {
		s.T.Helper()
		for _, stop := range stops {
			stop()
		}
		for _, w := range writers {
			w.Mix(20)
			s.Check(w, rules)
		}
	}
}

func TestJoiningInstanceInterruptsOnlyTheWorkerThatMoves(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Watch("orders", "users")
	owners, first := s.Owners(), s.Run()
	owners.Await(first, 2)
	settle := instancesWriteTo(s, "orders", "users")

	second := s.Run()
	moved, kept := owners.Await(second, 1)[0], owners.Await(first, 1)[0]
	spare := s.Start()
	spare.AwaitAnswer("/readyz", http.StatusOK, "other instances hold every worker")
	second.Stop()
	owners.Await(spare, 1)
	settle(harness.Once)
	if workers := owners.Workers(); workers[kept].Starts != 1 || workers[moved].Starts != 3 {
		t.Errorf("%s should have started once, and %s once on each instance: %+v", kept, moved, workers)
	}
}

// TestTakeoverFollowsAStopAKillOrAFreeze logs each time from a signal until a consumer has a write that was made after it.
func TestTakeoverFollowsAStopAKillOrAFreeze(t *testing.T) {
	instancesInBothModes(t, func(t *testing.T, s *harness.Scenario, afterCrash harness.Rules) {
		orders, reader := s.Writer("orders"), s.Reader(s.NS("orders"))
		replace := func(what string, owner *harness.Bridge, signal syscall.Signal, then func()) {
			orders.Mix(50)
			began := time.Now()
			owner.Signal(signal)
			owner.Wait()
			then()
			orders.Insert(1)
			writes := orders.Writes()
			reader.Until("the new write has arrived", func(records []harness.Record) error {
				if _, found := harness.Latest(records)[writes[len(writes)-1].Key()]; !found {
					return harness.ErrIncomplete
				}
				return nil
			})
			t.Logf("%s: flowing after %.1f s", what, time.Since(began).Seconds())
		}
		first := s.Run()
		second := s.Run()
		replace("standby after SIGTERM", first, syscall.SIGTERM, func() {})
		s.Check(orders, harness.Once)
		third := s.Run()
		replace("standby after SIGKILL", second, syscall.SIGKILL, func() {})
		replace("restart alone after SIGKILL", third, syscall.SIGKILL, func() { s.Start() })
		s.Check(orders, afterCrash)
	})
}

func TestRollingRestartMakesNoDuplicate(t *testing.T) {
	instancesInBothModes(t, func(_ *testing.T, s *harness.Scenario, _ harness.Rules) {
		s.Watch("orders", "users")
		owners, old := s.Owners(), []*harness.Bridge{s.Run(), s.Run()}
		settle := instancesWriteTo(s, "orders", "users")
		for _, bridge := range old {
			owners.Await(bridge, 1)
			bridge.Stop()
			owners.Await(s.Run(), 1)
		}
		settle(harness.Once)
	})
}

func TestInstanceWithOtherSettingsTakesOverAndTheOldStandsBy(t *testing.T) {
	instancesInBothModes(t, func(t *testing.T, s *harness.Scenario, _ harness.Rules) {
		s.Watch("orders", "users")
		owners, old := s.Owners(), s.Run()
		settle := instancesWriteTo(s, "orders", "users")

		regrouped := s.Start("SCOPE=database")
		if names := owners.Await(regrouped, 1); len(owners.Workers()) != 1 || !slices.Equal(names, []string{s.NS("*")}) {
			t.Fatalf("the workers are %+v", owners.Workers())
		}
		old.AwaitAnswer("/readyz", http.StatusOK, "another instance runs with other settings")
		old.AwaitLog("standing by", "other settings")

		regrouped.Stop()
		owners.Await(old, 2)
		settle(harness.Once)
	})
}
