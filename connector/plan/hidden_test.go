package plan_test

import (
	"slices"
	"strings"
	"testing"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/setting"
)

func validSettings(t *testing.T, variables string) plan.Settings {
	t.Helper()
	settings, err := settingsOf(strings.Fields(variables)...)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// runWith hands a state over to some settings.
func runWith(t *testing.T, state *checkpoint.State, variables string, uuids map[change.Namespace]string) error {
	const now = "820000000500000001F"
	changes, err := plan.New(validSettings(t, variables), nil).HandOver(*state, plan.Present{Now: now, Start: now, UUIDs: uuids})
	if err == nil {
		state.Apply(changes)
	}
	return err
}

func TestHandOverToSettingsThatHideLessNeedsConfirmation(t *testing.T) {
	const rule, unset = " RULE_P_FIELDS_MASK=email RULE_P_MATCH=", ` PIPELINE={"$unset":"fullDocument.email"}`
	// Every step passes, but for a last one that starts with !.
	for _, history := range []string{
		"WATCH=a.* FIELDS_MASK=email; ! WATCH=a.*",
		"WATCH=a.* FIELDS_MASK=email; ! WATCH=*.users",
		"WATCH=a.* FIELDS_MASK=user; ! WATCH=a.* FIELDS_MASK=user.email",
		"WATCH=a.* FIELDS_MASK=email; ! WATCH=a.*" + rule + "a.users",
		"WATCH=a.* FIELDS_MASK=email,name; ! WATCH=a.* FIELDS_UNMASK=name",
		"WATCH=a.*" + rule + "a.users; WATCH=a.orders; ! WATCH=a.*",
		"WATCH=a.*" + rule + "a.u*; ! WATCH=a.*s",
		"WATCH=a.*" + unset + `; ! WATCH=a.* RULE_P_MATCH=a.b RULE_P_PIPELINE={"$unset":"lsid"}` + unset,
		"WATCH=a.* FIELDS_MASK=email; WATCH=a.b FIELDS_UNMASK=email; WATCH=a.b; ! WATCH=a.b,a.c",
		"WATCH=a.* FIELDS_MASK=user.email; WATCH=a.* FIELDS_EXCLUDE=user",
		"WATCH=a.* FIELDS_MASK=email; WATCH=a.*" + unset + "; WATCH=a.*,b.*" + rule + "a.*",
		"WATCH=a.*" + rule + "*.users; WATCH=a.*" + rule + "*.users SCOPE=cluster; WATCH=a.* FIELDS_UNMASK=email; WATCH=a.*",
		"WATCH=a.* FIELDS_MASK=email; WATCH=a.* FIELDS_UNMASK=email" + rule + "a.users; WATCH=a.*" + rule + "a.users",
	} {
		state := checkpoint.NewState()
		for step := range strings.SplitSeq(history, "; ") {
			variables, refused := strings.CutPrefix(step, "!")
			if err := runWith(t, &state, variables, nil); setting.IsError(err) != refused {
				t.Errorf("at %q of %q: %v", step, history, err)
			}
		}
	}
}

func TestCollectionThatJoinsUnderANewNameWithholdsWhatWasHidden(t *testing.T) {
	const masks = " RULE_P_MATCH=a.users RULE_P_FIELDS_MASK=email"
	users, people, orders := change.Namespace{Database: "a", Collection: "users"}, change.Namespace{Database: "a", Collection: "people"}, change.Namespace{Database: "a", Collection: "orders"}
	state := checkpoint.NewState()
	for _, step := range []struct {
		variables string
		uuids     map[change.Namespace]string
		withheld  []string
	}{
		{"WATCH=a.users" + masks, map[change.Namespace]string{users: "1"}, nil},
		{"WATCH=a.people,a.orders", map[change.Namespace]string{people: "1", orders: "2"}, []string{"email"}},
		{"WATCH=a.people,a.orders FIELDS_UNMASK=email", map[change.Namespace]string{people: "1", orders: "2"}, nil},
		{"WATCH=a.people,a.orders", map[change.Namespace]string{people: "1", orders: "2"}, nil},
	} {
		err := runWith(t, &state, step.variables, step.uuids)
		if err != nil || !slices.Equal(state.Collections[people].Withheld, step.withheld) || state.Collections[orders].Withheld != nil {
			t.Fatalf("%s: %v, %+v", step.variables, err, state.Collections)
		}
	}
}

func TestRuleThatMissesALaterCollectionByCaseStillProtectsIt(t *testing.T) {
	settings := validSettings(t, "WATCH=a.* RULE_P_MATCH=a.Users RULE_P_FIELDS_MASK=email")
	for name, want := range map[string][]string{"users": {"email"}, "orders": nil} {
		if got := settings.HiddenButForCase(change.Namespace{Database: "a", Collection: name}); !slices.Equal(got, want) {
			t.Errorf("%s: %v", name, got)
		}
	}
}
