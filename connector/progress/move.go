package progress

// movePrimary creates an unsharded collection anew on another shard, under another
// UUID, copies its documents with no events, and drops the copy that is left over.

// Confirm notes that this cluster is the one that the record is from.
func (c *Collection) Confirm() { c.confirmed = true }

// HasHad reports whether a UUID is the collection's, or was before a movePrimary.
func (c *Collection) HasHad(uuid string) bool {
	return uuid == c.record.UUID || uuid != "" && uuid == c.record.PreviousUUID
}

// MayHaveMoved reports whether another UUID, which no drop or rename explains, can
// only be the work of movePrimary. On an unknown cluster it could be a restore.
func (c *Collection) MayHaveMoved(uuid string) bool { return c.confirmed || c.HasHad(uuid) }

// Move gives the collection the UUID that it has on another shard.
func (c *Collection) Move(uuid string) {
	previous := c.record.UUID
	c.SetUUID(uuid)
	c.record.PreviousUUID = previous
}

// DroppedLeftover reports whether the drop of a UUID was only movePrimary's, given
// that a collection of this name is listed now: with a UUID, or "" if that is hidden.
// showsLeftovers says that the server has events for such drops, as those before 8.0 do.
func (c *Collection) DroppedLeftover(dropped, listed string, showsLeftovers bool) bool {
	if listed != dropped && c.HasHad(listed) { // the new copy lives on or, after an abort, the old one
		c.SetUUID(listed)
		return true
	}
	return showsLeftovers && dropped != c.record.UUID
}
