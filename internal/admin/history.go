package admin

import (
	"context"
	"sync"
	"time"
)

const (
	sampleEvery = 2 * time.Second
	samplesKept = int(10 * time.Minute / sampleEvery)
)

// sample is the whole connector at one moment.
type sample struct {
	Time time.Time `json:"time"`
	Rate float64   `json:"rate"`
	Lag  float64   `json:"lagSeconds"` // the greatest of the collections that are not parked
}

// history lets a page that has just been opened show what led up to now.
type history struct {
	mu   sync.Mutex
	kept []sample // oldest first
}

func (h *history) follow(ctx context.Context, view func() View) {
	for ticks := time.Tick(sampleEvery); ; {
		select {
		case <-ticks:
			h.add(view())
		case <-ctx.Done():
			return
		}
	}
}

func (h *history) add(view View) {
	next := sample{Time: view.Time}
	for _, worker := range view.Workers {
		for _, collection := range worker.rows() {
			next.Rate += collection.Rate
			if collection.State != Parked {
				next.Lag = max(next.Lag, collection.Lag)
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept = append(h.kept[max(0, len(h.kept)+1-samplesKept):], next)
}

func (h *history) samples() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]sample{}, h.kept...)
}
