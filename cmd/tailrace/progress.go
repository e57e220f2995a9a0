package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// showProgress follows long work until ctx ends: with a bar on a terminal, and
// elsewhere with a log line now and then. A total of 0 means that there is none.
func showProgress(ctx context.Context, what string, measure func() (done, total int64)) {
	show := logProgress(what)
	if onTerminal() {
		show = drawProgress(what)
	}
	for ticks := time.Tick(time.Second / 2); ; {
		select {
		case <-ticks:
			show(measure())
		case <-ctx.Done():
			show(0, 0)
			return
		}
	}
}

// startProgress runs showProgress until stop, which returns with the bar erased.
func startProgress(ctx context.Context, what string, measure func() (done, total int64)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() { showProgress(ctx, what, measure) })
	return func() {
		cancel()
		showing.Wait()
	}
}

// pace is how fast work has gone since it was first seen, which for a snapshot that
// resumes is not from its beginning.
type pace struct {
	since      time.Time // zero while there is no work
	from, done int64
}

// note reports whether this is other work than before, or none.
func (p *pace) note(done, total int64) (anew bool) {
	anew = total == 0 || p.since.IsZero() || done < p.done
	if anew {
		*p = (pace{from: done})
		if total > 0 {
			p.since = time.Now()
		}
	}
	p.done = done
	return anew
}

func (p *pace) estimate(total int64) (perSecond int64, left string) {
	rate := float64(p.done-p.from) / time.Since(p.since).Seconds()
	if p.done == p.from {
		return 0, "unknown"
	}
	return int64(rate), (time.Duration(float64(max(total-p.done, 0))/rate) * time.Second).String()
}

func logProgress(what string) func(done, total int64) {
	var speed pace
	var logged time.Time
	return func(done, total int64) {
		if speed.note(done, total) {
			logged = time.Now()
		}
		if time.Since(logged) >= 10*time.Second {
			perSecond, left := speed.estimate(total)
			slog.Info(what, "done", done, "total", total, "perSecond", perSecond, "left", left)
			logged = time.Now()
		}
	}
}

func drawProgress(what string) func(done, total int64) {
	var speed pace
	var bar *progressbar.ProgressBar
	return func(done, total int64) {
		if speed.note(done, total) && bar != nil {
			_ = bar.Clear()
			bar = nil
		}
		if total == 0 {
			return
		}
		if bar == nil {
			bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(20), progressbar.OptionShowCount(),
				progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
		}
		perSecond, left := speed.estimate(total)
		bar.ChangeMax64(max(total, done+1))
		_ = bar.Set64(done)
		bar.Describe(fmt.Sprintf("%s, %d/s, %s left", what, perSecond, left))
		fmt.Fprint(os.Stderr, "\r") // a log line takes the bar's place
	}
}
