package monitor_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/internal/change"
)

var orders = change.Namespace{Database: "shop", Collection: "orders"}

func commit(m *monitor.Monitor, activity checkpoint.Activity, record checkpoint.Collection) {
	m.Committed(checkpoint.Changes{Workers: map[string]*checkpoint.Worker{"w": {Report: m.Report(activity)}},
		Collections: map[change.Namespace]*checkpoint.Collection{orders: &record}})
}

func TestEachWayOfBeingStuckIsNamedAndAPassingFailureIsNot(t *testing.T) {
	running := func(m *monitor.Monitor) { commit(m, checkpoint.Running, checkpoint.Collection{}) }
	for name, c := range map[string]struct {
		then func(*monitor.Monitor)
		want string
	}{
		"a passing failure": {func(m *monitor.Monitor) { m.Sending.Failed(errors.New("refused")) }, ""},
		"a lasting failure": {func(m *monitor.Monitor) { m.Sending.Failed(errors.New("refused")); time.Sleep(3 * time.Second) }, "refused"},
		"no commit":         {func(*monitor.Monitor) { time.Sleep(20 * time.Second) }, "Kafka has not acknowledged"},
		"no new position":   {func(m *monitor.Monitor) { time.Sleep(30 * time.Second); running(m) }, "has not advanced"},
		"a failed session":  {(*monitor.Monitor).Ended, "starting"},
		"a park": {func(m *monitor.Monitor) {
			commit(m, checkpoint.Parked, checkpoint.Collection{Parked: &checkpoint.Park{Message: "too large"}})
		}, "parked: too large"},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := monitor.New("w", slog.New(slog.DiscardHandler), func() time.Time { return time.Time{} })
			m.Began("")
			running(m)
			c.then(m)
			if got := m.Status().Problem; !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("%s: the problem is %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestReportHasTheRateAndTheLagOfAcknowledgedRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := monitor.New("w", slog.New(slog.DiscardHandler), func() time.Time { return time.Time{} })
		m.CaughtUp(time.Now())
		m.Count(orders, 400, 1000)
		time.Sleep(4 * time.Second)
		if report := m.Report(checkpoint.Running); report.Rates[orders] != 100 || report.LagSeconds != 3 {
			t.Errorf("the rate is %v and the lag %v s, want 100 and 3", report.Rates, report.LagSeconds)
		}
	})
}
