package apply

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

// Syncs that form a cycle would echo each write without end. So every sync stores
// on its target where the collection's changes come from, a bridge that watches
// that cluster reports it in its audit topic, and the next sync adds itself. One
// that finds its own target among those sources is refused, unless another is newer.
//
// A sync that creates its target collection closes no cycle. One that finds it there is
// also refused if some of the sources are not known.

// announceTime covers a bridge's reading of what a sync has stored, and our reading of its report.
const announceTime = 5 * time.Second

// cycle returns the upstream syncs as far as the one that reads our target, or nil if none does.
func (c *collection) cycle(targetUUID string) []change.Sync {
	// That sync stays the same one while its source is dropped or made again.
	at := slices.IndexFunc(c.Upstream, func(s change.Sync) bool { return s.UUID != "" && s.UUID == targetUUID || s.Since.Equal(c.Opposite) })
	if at < 0 {
		return nil
	}
	return c.Upstream[:at+1]
}

// closes reports whether a sync that began at a time, or is yet to, is the newest of a cycle.
func closes(cycle []change.Sync, since time.Time) bool {
	return len(cycle) > 0 && (since.IsZero() || !slices.ContainsFunc(cycle, func(s change.Sync) bool { return s.Since.After(since) }))
}

// checkCycles comes before any DDL. Where data is about to be taken over, it first
// gives an opposite sync that starts in the same moment the time to be heard of.
func (d ddl) checkCycles(ctx context.Context) error {
	var announced bool
	for _, c := range d.state.Collections {
		began, err := d.checkCycle(ctx, c)
		if err != nil {
			return err
		}
		announced = announced || began
	}
	if !announced {
		return nil
	}
	supervise.Sleep(ctx, announceTime)
	return errTopicChanged
}

func (d ddl) checkCycle(ctx context.Context, c *collection) (announced bool, err error) {
	takesOver := !c.Admitted && d.settings.Existing != Refuse && c.UUID != ""
	if c.kind() != plainKind || c.Upstream == nil && !takesOver && d.unreported == "" {
		c.Opposite = time.Time{}
		return false, nil
	}
	if err := d.rename(c); err != nil {
		return false, err
	}
	info, err := d.target.describe(ctx, c.Target)
	if err != nil {
		return false, err
	}
	if err := d.checkTarget(c, info); err != nil {
		return false, err
	}
	reserved, err := d.claim.store.reserve(ctx, c)
	if err != nil || reserved.Source != c.Source.String() { // which admit refuses
		return false, err
	}
	if cycle := c.cycle(info.UUID); closes(cycle, reserved.since()) {
		return false, d.refuseCycle(ctx, c, cycle)
	}
	c.Opposite = time.Time{}
	begins := !c.Owned && (c.Exists || takesOver) && !reserved.announces(c) || reserved.Ended && d.behind
	if why := d.unknownSources(c); why != "" && begins && info.Kind != "" && !bool(d.settings.OneWay) {
		return false, cmp.Or(d.claim.saveState(ctx, d.state), refusal("%s exists on the target, and if another sync brings its changes to %s at the source, each would echo without end. "+
			"Which syncs write there is not known, because %s; or, if none does that, set TAILRACE_APPLY_ONE_WAY=true", c.Target, c.Source, why))
	}
	if !takesOver || info.Kind == "" || reserved.Applied != nil {
		return false, nil
	}
	return true, d.claim.store.announce(ctx, c, time.Now(), d.unreported != "")
}

// unknownSources returns why a collection may have sources beyond its Upstream, or "".
func (d ddl) unknownSources(c *collection) string {
	if d.unreported == "" && slices.ContainsFunc(c.Upstream, func(s change.Sync) bool { return s.UUID == "" }) {
		return "the sync that feeds it does not know its own sources: give that one an audit topic, " +
			`and its bridge find on {db: "_tailrace", collection: "targets"}, and restart it`
	}
	return d.unreported
}

func (d ddl) refuseCycle(ctx context.Context, c *collection, cycle []change.Sync) error {
	c.Opposite = cycle[len(cycle)-1].Since
	if err := d.claim.saveState(ctx, d.state); err != nil {
		return err
	}
	if err := d.claim.store.withdraw(ctx, c); err != nil {
		return err
	}
	return refusal("another sync writes the changes of %s on the target to %s at the source, so applying them back would echo without end: "+
		"end that sync with `tailrace apply --finish`, and stop it", c.Target, c.Source)
}

// announce keeps what the target says of an owned collection's sources up to date.
// A sync that has finished begins again only if it has records to apply.
func (d ddl) announce(ctx context.Context, c *collection) error {
	reserved, err := d.claim.store.reserve(ctx, c)
	if err != nil || reserved.Ended && !d.behind {
		return err
	}
	since := reserved.since()
	if since.IsZero() {
		since = time.Now()
	}
	return d.claim.store.announce(ctx, c, since, d.unreported != "")
}
