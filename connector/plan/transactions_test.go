package plan_test

import (
	"slices"
	"strings"
	"testing"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

func withTransactions(variables string) (plan.Settings, error) {
	environment := []string{"TAILRACE_NAME=n"}
	for variable := range strings.FieldsSeq(variables) {
		environment = append(environment, "TAILRACE_"+strings.Replace(variable, "TXN", "TRANSACTION_TOPIC", 1))
	}
	loaded, err := config.Load(environment)
	if err != nil {
		return plan.Settings{}, err
	}
	return loaded.Connector, loaded.ForCollections()
}

func TestCollectionsWithATransactionTopicShareOneCursor(t *testing.T) {
	for variables, want := range map[string]string{
		"WATCH=a.b TXN=t":                                                                "a.b#transactions",
		"WATCH=a.b,a.c TXN=OFF":                                                          "a.b a.c",
		"WATCH=a.b,a.c TXN={name}.t":                                                     "a.*#transactions",
		"WATCH=a.b,d.c TXN=t":                                                            "*.*#transactions",
		"WATCH=a.b TXN=t SCOPE=cluster":                                                  "*.*#transactions",
		"WATCH=a.b,a.c,d.e RULE_R_MATCH=a.* RULE_R_TXN=t":                                "a.*#transactions d.e",
		"WATCH=a.*,a.b RULE_R_MATCH=a.b,a.c RULE_R_TXN=t":                                "a.* a.*#transactions",
		"WATCH=a.* TXN=t RULE_R_MATCH=a.b RULE_R_FORMAT=document":                        "a.*#transactions",
		"WATCH=a.b,a.c TXN=t RULE_R_MATCH=a.b RULE_R_BEFORE=required":                    "a.*#transactions",
		`WATCH=a.b TXN=t PIPELINE={"$project":{"documentKey":1,"lsid":1,"txnNumber":1}}`: "a.b#transactions",
	} {
		settings, err := withTransactions(variables)
		if err != nil {
			t.Fatalf("%s: %v", variables, err)
		}
		layout := plan.New(settings, nil)
		if got := layout.UnitNames(); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s gives the workers %v, want %s", variables, got, want)
		}
		for _, name := range []change.Namespace{{Database: "a", Collection: "b"}, {Database: "a", Collection: "c"}, {Database: "a", Collection: "z"}} {
			unit := layout.UnitOf(name)
			if settings.Selector().Match(name) && (unit == nil || !unit.Selector.Match(name) || unit.Class.Transactions != (settings.For(name).TransactionTopic != "")) {
				t.Errorf("%s gives %s the worker %+v", variables, name, unit)
			}
		}
	}
}

func TestSettingsThatWouldBreakTransactionsAreRefused(t *testing.T) {
	for variables, want := range map[string]string{
		"WATCH=a.b TXN=a/b":                                       "letters",
		"WATCH=a.b TXN={name}.audit":                              "audit",
		"WATCH=a.b,a.c TXN=t SCOPE=collection":                    "SCOPE",
		"WATCH=a.b,d.c TXN=t SCOPE=database":                      "SCOPE",
		`WATCH=a.b TXN=t PIPELINE={"$unset":"lsid"}`:              "lsid",
		`WATCH=a.b TXN=t PIPELINE={"$project":{"documentKey":1}}`: "lsid",
		`WATCH=a.* TXN=t RULE_R_MATCH=a.b RULE_R_PIPELINE={"$match":{"operationType":"insert"}}`: "the same TAILRACE_PIPELINE",
		"WATCH=a.* TXN=t RULE_R_MATCH=a.b RULE_R_FORMAT=debezium":                                "two kinds",
	} {
		if _, err := withTransactions(variables); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want an error with %q", variables, err, want)
		}
	}
}
