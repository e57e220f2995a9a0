package source

import (
	"errors"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
)

func insertInto(collection string) bsoncore.Document {
	return bsontest.Parse(`{"_id":{"_data":"82"},"operationType":"insert","ns":{"db":"shop","coll":"` + collection + `"}}`)
}

func streamOfOrders() *stream {
	orders := change.Namespace{Database: "shop", Collection: "orders"}
	return &stream{spec: Spec{Scope: orders, Selector: change.Selector{Include: change.Patterns{change.Pattern(orders)}}}}
}

func TestUnexpectedNameFailsOnlyOnceTheEventsBeforeItAreHandedOn(t *testing.T) {
	s := streamOfOrders()
	if err := s.checkNames(t.Context(), []bsoncore.Document{insertInto("orders"), insertInto("other")}); !errors.Is(err, errLaterEvent) {
		t.Errorf("behind another event: %v", err)
	}
	err := s.checkNames(t.Context(), []bsoncore.Document{insertInto("other")})
	if failing, found := errors.AsType[*EventError](err); !found || failing.Namespace != s.spec.Scope {
		t.Errorf("alone: %v", err)
	}
}

func TestCheckOfAKnownNameAllocatesNothing(t *testing.T) {
	s, events, ctx := streamOfOrders(), []bsoncore.Document{insertInto("orders")}, t.Context()
	if allocations := testing.AllocsPerRun(10, func() { _ = s.checkNames(ctx, events) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
