//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// stopWhenParked requires a bridge to stay up and not ready, with these texts as
// the reason and in its log, and then stops it.
func stopWhenParked(bridge *harness.Bridge, texts ...string) {
	bridge.AwaitLog(texts...)
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, append(texts, "parked")...)
	bridge.AwaitAnswer("/healthz", http.StatusOK)
	bridge.Stop()
}

func TestWhollyParkedBridgeStaysUpAndGoesOnByItself(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.CreateTopic(s.NS("orders"), 1)
	bridge := s.Run()
	s.put("orders", bson.M{"_id": 1, "text": noise(2 << 20)})
	s.put("orders", bson.M{"_id": 2})
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "parked", "max.message.bytes")
	bridge.AwaitAnswer("/metrics", http.StatusOK, `reason="oversize"`)

	s.alterTopic(s.NS("orders"), "max.message.bytes", "8000000")
	s.expect(s.NS("orders"), "insert 1", "insert 2")
	bridge.AwaitReady()
}

func TestOversizeAuditRecordIsShortenedAndRepeatsNoRecord(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.CreateTopic(s.Name+".audit", 1)
	orders := s.Writer("orders")
	s.do(`{"create":"orders"}`)
	s.Run()
	orders.Insert(50)
	s.do(`{"collMod":"orders","validator":{"note":{"$ne":%q}},"validationAction":"warn"}`, noise(3<<20))
	orders.Insert(50)
	s.Check(orders, harness.Once)
	entry := s.audited("modify", s.NS("orders"))
	if !slices.Contains(entry.Omitted, "operationDescription.validator") || !strings.Contains(string(entry.Event), "validationAction") {
		t.Errorf("the audit record omits %q, and has %.300s", entry.Omitted, entry.Event)
	}
}
