package reconcile

import "tailrace/internal/change"

// Duplicates follows one partition as a consumer does that drops each record whose
// position is not above all earlier ones of its collection. The zero value is at the start.
type Duplicates struct{ highest map[string]*[]byte }

// Removes takes the next record, and reports whether it removes its key for every consumer.
//
// A tombstone that such a consumer drops does not. After a crash an event can give another record than
// the first time, and the events after it can be lost, so that consumer may still have the key.
func (d *Duplicates) Removes(namespace, position []byte, tombstone bool) bool {
	highest := d.highest[string(namespace)]
	if highest == nil {
		if d.highest == nil {
			d.highest = map[string]*[]byte{}
		}
		highest = new([]byte)
		d.highest[string(namespace)] = highest
	}
	if string(position) > string(*highest) {
		*highest = append((*highest)[:0], position...)
		return tombstone
	}
	return tombstone && !change.Position(position).IsToken() // a purge's own must count, or it would never end
}
