package supervise

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"

	"tailrace/internal/group"
)

var errFirst, errSecond = errors.New("first"), errors.New("second")

func loggedHealth() (*Health, *bytes.Buffer) {
	log := &bytes.Buffer{}
	return NewHealth(slog.New(slog.NewTextHandler(log, nil))), log
}

func TestAShortStreakIsNeitherAProblemNorLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health, log := loggedHealth()
		activity := health.Activity()
		activity.Failed(errFirst)
		time.Sleep(Grace - time.Millisecond)
		activity.Failed(errFirst)
		if health.Problem(Grace) != nil || health.Problem(0) == nil {
			t.Errorf("the problem is %v, and without grace %v", health.Problem(Grace), health.Problem(0))
		}
		activity.Passed()
		if health.Problem(0) != nil || health.Retries() != 2 || log.Len() > 0 {
			t.Errorf("problem %v, %d retries, log %q", health.Problem(0), health.Retries(), log)
		}
	})
}

func TestALongStreakIsLoggedNowAndThenAndSoIsItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health, log := loggedHealth()
		activity := health.Activity()
		for range 40 {
			activity.Failed(errFirst)
			time.Sleep(time.Second)
		}
		activity.Passed()
		activity.Passed()
		if strings.Count(log.String(), "retrying") != 2 || strings.Count(log.String(), "recovered after=40s") != 1 {
			t.Errorf("the log is\n%s", log)
		}
	})
}

func TestTheOldestStreakIsTheProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health, _ := loggedHealth()
		older, newer := health.Activity(), health.Activity()
		older.Failed(errSecond)
		time.Sleep(Grace)
		newer.Failed(errSecond)
		older.Failed(errFirst)
		if got := health.Problem(Grace); !errors.Is(got, errFirst) {
			t.Errorf("the problem is %v, want the older streak's latest cause", got)
		}
		older.Passed()
		if health.Problem(Grace) != nil || !errors.Is(health.Problem(0), errSecond) {
			t.Errorf("the newer streak is lost, or has taken the older one's age: %v", health.Problem(0))
		}
	})
}

func TestOnlyALongWaitIsAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health, _ := loggedHealth()
		health.Waiting("a quick commit")()
		done := health.Waiting("a slow commit")
		time.Sleep(longWait + time.Millisecond)
		if got := health.Problem(Grace); got == nil || !strings.Contains(got.Error(), "a slow commit has been waiting since") {
			t.Errorf("the problem is %v", got)
		}
		done()
		if health.Problem(0) != nil || health.Retries() != 1 {
			t.Errorf("problem %v, %d retries", health.Problem(0), health.Retries())
		}
	})
}

func TestRetryPausesAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health, _ := loggedHealth()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		attempts := 0
		err := health.Activity().Retry(ctx, func(context.Context) error {
			attempts++
			return errFirst
		})
		if !errors.Is(err, context.DeadlineExceeded) || attempts < 3600 || attempts > 3620 || health.Problem(0) != nil {
			t.Errorf("%v after %d attempts, with the problem %v", err, attempts, health.Problem(0))
		}
	})
}

func TestRetryEndsAtSuccessOrAPermanentError(t *testing.T) {
	for last, want := range map[error]error{nil: nil, backoff.Permanent(errSecond): errSecond} {
		synctest.Test(t, func(t *testing.T) {
			health, _ := loggedHealth()
			results := []error{errFirst, errFirst, last}
			err := health.Activity().Retry(t.Context(), func(context.Context) error {
				result := results[0]
				results = results[1:]
				return result
			})
			if !errors.Is(err, want) || health.Retries() != 2 || health.Problem(0) != nil {
				t.Errorf("%v, want %v; %d retries, problem %v", err, want, health.Retries(), health.Problem(0))
			}
		})
	}
}

// fixedGroup assigns its status's units at once.
type fixedGroup struct{ status group.Status }

func (g fixedGroup) Status() group.Status                { return g.status }
func (fixedGroup) Confirm(context.Context, string) error { return nil }

func (g fixedGroup) Run(ctx context.Context, work func(context.Context, string)) error {
	for _, unit := range g.status.Held {
		work(ctx, unit)
	}
	<-ctx.Done()
	return nil
}

func TestAnInstanceEndsWithTheFirstErrorUnlessItWasStoppedOrIsDone(t *testing.T) {
	for name, c := range map[string]struct{ work, task, want error }{
		"a worker fails": {work: errFirst, want: errFirst},
		"a task fails":   {task: errSecond, want: errSecond},
		"a task is done": {task: ErrDone},
		"it is stopped":  {},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var instance Instance[int]
			drained := false
			err := instance.Run(ctx, fixedGroup{group.Status{Held: []string{"unit"}}},
				func(context.Context, string) error { return c.work },
				func(context.Context) error { return c.task },
				func(ctx context.Context) error {
					<-ctx.Done()
					time.Sleep(time.Second)
					drained = true
					return ctx.Err()
				})
			if stopped := c.work == nil && c.task == nil; !errors.Is(err, c.want) || !drained || stopped != (ctx.Err() != nil) {
				t.Errorf("%s: %v, want %v; drained %t, context %v", name, err, c.want, drained, ctx.Err())
			}
		})
	}
}

func TestStandingSaysWhyAnInstanceIsNotAtWork(t *testing.T) {
	held := []string{"unit"}
	for name, c := range map[string]struct {
		group             Group
		working           bool
		notReady, standby string
	}{
		"before Run":         {nil, false, Starting, ""},
		"refused":            {fixedGroup{group.Status{Problem: errFirst}}, true, "joining the group: first", ""},
		"joining":            {fixedGroup{}, false, "joining the group", ""},
		"rejoining at work":  {fixedGroup{group.Status{Held: held}}, true, "", ""},
		"a worker to start":  {fixedGroup{group.Status{Joined: true, Held: held}}, false, Starting, ""},
		"at work":            {fixedGroup{group.Status{Joined: true, Held: held}}, true, "", ""},
		"with nothing to do": {fixedGroup{group.Status{Joined: true}}, false, "", "idle"},
	} {
		instance := Instance[int]{group: c.group}
		if release := instance.Hold("unit", 1); !c.working {
			release()
		}
		notReady, standby := instance.Standing(func(unit string) bool { return instance.Monitors()[unit] == 1 }, "idle")
		if notReady != c.notReady || standby != c.standby {
			t.Errorf("%s: %q and %q, want %q and %q", name, notReady, standby, c.notReady, c.standby)
		}
	}
	superseded := Instance[int]{group: fixedGroup{group.Status{Joined: true, Superseded: true}}}
	if _, standby := superseded.Standing(nil, "idle"); !strings.Contains(standby, "other settings") {
		t.Errorf("a superseded instance stands by because %q", standby)
	}
}
