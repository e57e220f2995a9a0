package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// showProgress follows long work until ctx ends: with a bar on a terminal, and
// elsewhere with a log line now and then. A total of 0 means that there is none.
func showProgress(ctx context.Context, what string, measure func() (done, total int64)) {
	interval, show := 10*time.Second, logProgress(what)
	if onTerminal() {
		interval, show = time.Second/2, drawProgress(what)
	}
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			show(measure())
		case <-ctx.Done():
			show(0, 0)
			return
		}
	}
}

func logProgress(what string) func(done, total int64) {
	before, then := int64(0), time.Now()
	return func(done, total int64) {
		rate := max(0, float64(done-before)/time.Since(then).Seconds())
		if before, then = done, time.Now(); total == 0 {
			return
		}
		left := "unknown"
		if rate > 0 {
			left = (time.Duration(float64(total-done)/rate) * time.Second).String()
		}
		slog.Info(what, "done", done, "total", total, "perSecond", int64(rate), "left", left)
	}
}

func drawProgress(what string) func(done, total int64) {
	var bar *progressbar.ProgressBar
	return func(done, total int64) {
		if bar != nil && (total == 0 || done < bar.State().CurrentNum) {
			_ = bar.Clear()
			bar = nil
		}
		if total == 0 {
			return
		}
		if bar == nil {
			bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(what),
				progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("documents"), progressbar.OptionSetWidth(20))
		}
		bar.ChangeMax64(max(total, done+1))
		_ = bar.Set64(done)
	}
}
