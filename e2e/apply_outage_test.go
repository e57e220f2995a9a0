//go:build e2e

package e2e

import (
	"net/http"
	"testing"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestApplyStopsOnSIGTERMWhileItsTargetIsDown(t *testing.T) {
	t.Parallel()
	target := harness.StartMongo(t, stack.MongoOptions{})
	m := newMirror(t).mirrorOn(target.URI)
	orders := m.Writer("orders")
	m.Run()
	orders.Insert(5)
	applier := m.apply()
	m.equal(applier, "orders")
	target.Members[0].Kill()
	orders.Insert(5)
	applier.AwaitAnswer("/readyz", http.StatusServiceUnavailable, m.NS("orders")+": ")
	applier.Stop()
}
