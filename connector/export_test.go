package connector

import (
	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// HandOver lets tests that read settings through internal/config, which imports this package, hand a state over.
func (p *Plan) HandOver(old checkpoint.State, now change.Position, existing []change.Namespace) (checkpoint.Changes, error) {
	at := present{now: now, start: now, uuids: map[change.Namespace]string{}}
	for _, namespace := range existing {
		if p.UnitOf(namespace) != nil {
			at.uuids[namespace] = ""
		}
	}
	return p.handOver(old, at)
}
