package plan

import "tailrace/internal/format"

// Appliable reports whether `tailrace apply` can read the collection's records.
func (c *CollectionSettings) Appliable() bool {
	f := c.Format
	return (f.Format == format.Event || f.Format == format.Document) && (f.Encoding == format.BSON || f.Encoding == format.Canonical)
}

// applyHeader returns the value of format.HeaderApply, or "" where records need none.
func (c *CollectionSettings) applyHeader(whole Settings) string {
	switch {
	case !c.Appliable():
		return ""
	case c.Unappliable() != "" || !c.HasDeadLetters():
		return c.Unappliable()
	case whole.Audit() == "":
		return format.OnlyDeadLetters + " and TAILRACE_AUDIT_TOPIC=off"
	}
	return format.OnlyDeadLetters
}
