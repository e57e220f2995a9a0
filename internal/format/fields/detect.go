package fields

import "tailrace/internal/change"

// Detector finds paths in events, by the same rules that would hide them. One goroutine uses it at a time.
type Detector struct {
	paths   *Filter
	lists   []listDetector
	scratch []byte
}

// listDetector finds what an include list leaves out.
type listDetector struct {
	entry  string
	filter *Filter
}

// NewDetector returns a Detector of some entries of Settings.Hidden, or nil if there are none.
func NewDetector(entries []string) *Detector {
	if len(entries) == 0 {
		return nil
	}
	d := &Detector{}
	var paths []string
	for _, entry := range entries {
		if visible, isList := includeList(entry); isList {
			d.lists = append(d.lists, listDetector{entry, keepingFilter(visible)})
		} else {
			paths = append(paths, entry)
		}
	}
	d.paths = pathFilter(paths, Exclude)
	return d
}

// Find returns one of the entries of which an image or the delta of an event has something, or "".
func (d *Detector) Find(event *change.Event) string {
	for _, list := range d.lists {
		d.run(list.filter, event)
		if list.filter.unlisted {
			return list.entry
		}
	}
	d.run(d.paths, event)
	if d.paths.matched != nil {
		return d.paths.matched.String()
	}
	return ""
}

func (d *Detector) run(filter *Filter, event *change.Event) {
	const mostKept = 1 << 20
	filter.sparesDocument = false
	filter.matched = nil
	filter.unlisted = false
	d.scratch, _ = filter.Apply(d.scratch[:0], event) // only renames and keys can fail
	if cap(d.scratch) > mostKept {
		d.scratch = nil
	}
}
