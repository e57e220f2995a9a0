package plan_test

import (
	"strings"
	"testing"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
)

// The expected values are those of the release at commit 3d20bdf. With other
// names an upgrade would not find, or not fence, the workers that it replaces.
func TestWorkerNamesAndPlanHashesAreThoseOfTheFirstRelease(t *testing.T) {
	for _, released := range []struct{ settings, hash, workers string }{
		{`WATCH=shop.orders`, "5072c07e99f8701e", "shop.orders"},
		{`WATCH=shop.*,logs.a|EXCLUDE=shop.tmp*|DELIVERY=exactly-once|AUDIT_TOPIC=off|ON_HISTORY_LOST=snapshot|FORMAT=document|FIELDS_MASK=email`, "94c7253e9d950210", "logs.a shop.*"},
		{`WATCH=shop.*|RULE_A_MATCH=shop.a*,shop.c|RULE_A_FORMAT=key|RULE_B_MATCH=shop.b|RULE_B_PIPELINE=[{"$match":{"fullDocument.naïve":1}}]|RULE_B_FULL_DOCUMENT=lookup|RULE_B_BEFORE=required`, "c6853f1ad2d4d6c0", "shop.*#4b6915 shop.*#896a15 shop.*#ab6b28"},
		{`WATCH=*.users|RULE_A_MATCH=old.*|RULE_A_SNAPSHOT=only|RULE_B_MATCH=new.*|RULE_B_FORMAT=document|START_AT=2026-01-31T09:00:00Z`, "1fa4767801c25932", "*.*#a35b1a *.*#ab6b28 *.*#dd2de9"},
	} {
		settings, err := settingsOf(strings.Split(released.settings, "|")...)
		if err != nil {
			t.Fatal(err)
		}
		layout := plan.New(settings, nil)
		if workers := strings.Join(layout.UnitNames(), " "); layout.Hash != released.hash || workers != released.workers {
			t.Errorf("%s: the hash is %s and the workers are %s, want %s and %s", released.settings, layout.Hash, workers, released.hash, released.workers)
		}
	}
}

func TestTransactionalIDsAreThoseOfTheFirstRelease(t *testing.T) {
	for got, want := range map[string]string{
		checkpoint.TransactionalID("shop", checkpoint.WorkerRole("shop.*#23b643")): "tailrace.shop/worker/shop.*#23b643",
		checkpoint.TransactionalID("shop", checkpoint.PlanRole):                    "tailrace.shop/plan",
	} {
		if got != want {
			t.Errorf("the id is %s, want %s", got, want)
		}
	}
}
