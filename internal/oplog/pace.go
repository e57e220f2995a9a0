package oplog

import "time"

const (
	// worthwhileBytes of events make up for a comparison and a new cursor.
	worthwhileBytes = 2 << 20
	// mostSkipped batches make the cost of a try that fails too small to measure.
	mostSkipped = 64
)

// pace decides when the oplog is worth another try. Where entries that only the
// change stream knows are frequent, tries become rare, and the stream is left to run.
type pace struct {
	notBefore time.Time
	skip      int // full batches of the stream, before the next try
	skipped   int // before the last one
}

// due takes a full batch of the stream, and reports whether to try now.
func (p *pace) due(now time.Time) bool {
	if p.skip > 0 {
		p.skip--
		return false
	}
	return !now.Before(p.notBefore)
}

// tried takes the bytes of events that a try has given.
func (p *pace) tried(bytes int) {
	if bytes >= worthwhileBytes {
		p.skipped = 0
		return
	}
	p.skip = p.skipped
	p.skipped = min(max(1, 2*p.skipped), mostSkipped)
}

func (p *pace) wait(pause time.Duration) { p.notBefore = time.Now().Add(pause) }
