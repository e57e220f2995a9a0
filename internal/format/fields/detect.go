package fields

import "tailrace/internal/change"

// Detector finds paths in events, by the same rules that would hide them. One goroutine uses it at a time.
type Detector struct {
	filter  *Filter
	scratch []byte
}

// NewDetector returns a Detector of some paths, or nil if there are none.
func NewDetector(paths []string) *Detector {
	if len(paths) == 0 {
		return nil
	}
	filter := pathFilter(paths, Exclude)
	filter.sparesDocument = false
	return &Detector{filter: filter}
}

// Find returns one of the paths that an image or the delta of an event has, or "".
func (d *Detector) Find(event *change.Event) string {
	const mostKept = 1 << 20
	d.filter.matched = nil
	d.scratch, _ = d.filter.Apply(d.scratch[:0], event) // only renames and keys can fail
	if cap(d.scratch) > mostKept {
		d.scratch = nil
	}
	if d.filter.matched == nil {
		return ""
	}
	return d.filter.matched.String()
}
