//go:build e2e

// Package e2e holds scenarios that run the built binary against real servers.
package e2e

import (
	"testing"

	"tailrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestCleanRestartLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	orders := s.Writer("orders")
	bridge := s.Run()
	orders.Mix(200)
	orders.Transaction(2)
	s.Check(orders, harness.Once)
	bridge.Stop()

	orders.Mix(200)
	s.Run()
	s.Check(orders, harness.Once)
}
