package capture

import (
	"context"
	"log/slog"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

// listing is collections as MongoDB lists them.
type listing = map[change.Namespace]source.Info

// catalog adds the worker's collections, and keeps what is known of them up to date.
type catalog struct {
	plan        *plan.Plan
	unit        *plan.Unit
	source      Source
	tracker     *progress.Tracker
	collections collections
	router      *router
	parker      *parker
	auditor     *auditor
	reading     *supervise.Activity
	schemas     *schemas
	log         *slog.Logger

	images   bool                      // some collection that would use stored images has them
	reported map[change.Namespace]bool // as having no change stream
}

// owns reports whether a collection, known or not, is this worker's.
func (k *catalog) owns(namespace change.Namespace) bool { return k.plan.UnitOf(namespace) == k.unit }

func (k *catalog) list(ctx context.Context) (listing, error) {
	return k.source.Catalog(ctx, k.unit.Selector)
}

// restore adds the worker's stored collections, and returns those that are not parked.
func (k *catalog) restore(stored checkpoint.State, listed listing, retry func(change.Namespace) bool) []*collection {
	for _, namespace := range sortedNames(stored.Collections) {
		if record := stored.Collections[namespace]; record.Worker == k.unit.Name {
			k.track(k.tracker.Restore(namespace, k.plan.Settings.For(namespace), record, retry(namespace)), listed[namespace])
		}
	}
	return k.collections.running()
}

// addListed adds the worker's collections that have no record yet, and returns them.
func (k *catalog) addListed(listed listing) (added []*collection) {
	for _, namespace := range sortedNames(listed) {
		switch info := listed[namespace]; {
		case !k.owns(namespace):
		case !info.Watchable():
			k.reportUnwatchable(namespace, info.Kind)
		case k.collections[namespace] == nil:
			added = append(added, k.add(namespace, info))
		}
	}
	return added
}

// addNamed adds and prepares collections that an event or a request has named.
func (k *catalog) addNamed(ctx context.Context, names change.Patterns) error {
	var listed listing
	err := k.reading.Retry(ctx, func(ctx context.Context) (err error) {
		listed, err = k.source.Catalog(ctx, change.Selector{Include: names})
		return err
	})
	if err != nil {
		return err
	}
	var added []*collection
	for _, name := range names {
		added = append(added, k.add(change.Namespace(name), listed[change.Namespace(name)]))
	}
	return k.prepare(ctx, added)
}

func (k *catalog) add(namespace change.Namespace, info source.Info) *collection {
	return k.track(k.tracker.Add(namespace, k.plan.Settings.For(namespace)), info)
}

func (k *catalog) track(tracked *progress.Collection, info source.Info) *collection {
	c := &collection{Collection: tracked, traits: tracked.Profile.Format.Traits(), info: info,
		filterFields: tracked.Profile.Filter.Fields(), decidingFields: tracked.Profile.DecidingFields(),
		looksUp: tracked.Profile.FullDocument.LooksUp() && k.unit.Class.FullDocument != plan.DocumentLookup}
	if info.Kind != "" {
		c.SetMissing(false)
	}
	k.collections[c.Namespace] = c
	k.images = k.images || k.usesImages(c)
	return c
}

// noteAbsent takes a cluster time at which a collection did not exist. One that WATCH names is waited for.
func (k *catalog) noteAbsent(c *collection, at bson.Timestamp) {
	c.SetMissing(true)
	if !slices.Contains(k.plan.Settings.Watch, change.Pattern(c.Namespace)) {
		k.tracker.Dropped().Note(c.Collection, at)
	}
}

// forgetDropped is for use between batches, whose events point to their collections.
func (k *catalog) forgetDropped() {
	if k.tracker.Dropped().Empty() {
		return
	}
	stored, _ := k.router.checkpoints.Latest()
	for _, c := range k.tracker.Dropped().Forget(stored) {
		delete(k.collections, c.Namespace)
	}
}

func (k *catalog) usesImages(c *collection) bool {
	return k.unit.Class.FullDocument == plan.DocumentImageOrLookup && c.info.HasImages()
}

func (k *catalog) reportUnwatchable(namespace change.Namespace, kind string) {
	if !k.reported[namespace] {
		k.reported[namespace] = true
		k.log.Warn("not published: "+plan.NotWatchable(namespace, kind)+"; name it in TAILRACE_EXCLUDE to silence this", "ns", namespace.String())
	}
}

// prepare gives collections their topics and encoders, or parks them.
func (k *catalog) prepare(ctx context.Context, collections []*collection) error {
	if err := k.router.open(ctx, collections); err != nil {
		return err
	}
	for _, c := range collections {
		if c.Parked() {
			continue
		}
		c.UseSettings()
		if err := k.auditor.warnApply(c); err != nil {
			return err
		}
		if err := k.parker.parkOn(c, k.newEncoder(ctx, c), checkpoint.Park{}); err != nil {
			return err
		}
		if err := k.reading.Retry(ctx, func(ctx context.Context) error { return k.auditor.askAboutDeletes(ctx, k.source, c) }); err != nil {
			return err
		}
	}
	return nil
}

func (k *catalog) newEncoder(ctx context.Context, c *collection) error {
	c.Withhold(k.plan.Settings.HiddenButForCase(c.Namespace))
	return k.schemas.newEncoder(ctx, c)
}

// refresh reads a collection's options and shard key again, for an encoder that depends on them.
func (k *catalog) refresh(ctx context.Context, c *collection) error {
	if err := k.describe(ctx, c); err != nil {
		return err
	}
	return k.newEncoder(ctx, c)
}

// withholdIfReplaced is for a collection whose lost history may have held a rename onto it.
func (k *catalog) withholdIfReplaced(ctx context.Context, c *collection) error {
	hidden := c.Profile.Unconfirmed(k.plan.Settings.HiddenAnywhere())
	if len(hidden) == 0 {
		return nil
	}
	if err := k.describe(ctx, c); err != nil {
		return err
	}
	if c.info.UUID != "" && c.info.UUID == c.Record().UUID {
		return nil
	}
	c.Withhold(hidden)
	return k.newEncoder(ctx, c)
}

// describe reads a collection's options again.
func (k *catalog) describe(ctx context.Context, c *collection) error {
	return k.reading.Retry(ctx, func(ctx context.Context) error { return k.describeOnce(ctx, c) })
}

func (k *catalog) describeOnce(ctx context.Context, c *collection) error {
	info, err := k.source.Describe(ctx, c.Namespace)
	if err != nil {
		return err
	}
	changed := info.HasImages() != c.info.HasImages()
	c.info = info
	c.SetMissing(info.Kind == "")
	if changed {
		k.images = slices.ContainsFunc(k.collections.sorted(), k.usesImages)
	}
	return nil
}
