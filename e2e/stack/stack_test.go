//go:build e2e

package stack_test

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestSecuredReplicaSetOutlivesItsPrimary(t *testing.T) {
	t.Parallel()
	set := harness.StartMongo(t, stack.MongoOptions{Members: 3, Auth: true, TLS: true, TinyOplog: true})
	orders := harness.Connect(t, set.URI).Database("shop").Collection("orders")
	set.Members[0].Kill()
	_, err := orders.InsertOne(t.Context(), bson.M{})
	harness.Must(t, err)
	harness.Must(t, set.Members[0].Start(t.Context()))
	harness.Must(t, set.Members[0].StepUp(t.Context()))
	if primary, err := set.Primary(t.Context()); primary != set.Members[0] {
		t.Errorf("the restarted member is not the primary: %v", err)
	}
	err = harness.Connect(t, set.URIAs("root", "wrong")).Ping(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "AuthenticationFailed") {
		t.Errorf("a wrong password gave %v", err)
	}
}
