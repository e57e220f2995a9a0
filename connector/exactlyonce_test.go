package connector

import (
	"testing"
	"time"
)

func TestQuietTransactionWaitsOrABusyOneCommitsEachParcel(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		began time.Time
		last  delivery
		want  bool
	}{
		"a lone write":         {now, delivery{progress: &progress{}}, true},
		"a backlog":            {now, delivery{progress: &progress{}, more: true}, false},
		"a backlog, for long":  {now.Add(-2 * longestFill), delivery{progress: &progress{}, more: true}, true},
		"inside an event":      {now.Add(-2 * longestFill), delivery{}, false},
		"an idle position":     {time.Time{}, delivery{progress: &progress{}}, false},
		"an operator's answer": {time.Time{}, delivery{progress: &progress{urgent: true}}, true},
	} {
		if got := (&transaction{began: c.began}).endsWith(&c.last, now); got != c.want {
			t.Errorf("%s: commits at once is %t", name, got)
		}
	}
}
