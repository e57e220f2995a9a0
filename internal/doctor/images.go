package doctor

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/connector/capture"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// imageNeed returns what it means for a collection to have no stored images.
func (e *checker) imageNeed(name change.Namespace) Level {
	switch profile := e.settings.For(name); {
	case profile.FullDocument == plan.DocumentRequired || profile.Before == plan.BeforeRequired,
		profile.Format.NeedsPreImages(e.inventory().catalog[name].ShardKey) != "" && profile.Snapshot != plan.SnapshotOnly:
		return Fault
	case profile.FullDocument == plan.DocumentWhenAvailable || profile.Before == plan.BeforeWhenAvailable:
		return Warning
	}
	return OK
}

func (e *checker) checkImages(ctx context.Context, s inventory) (all findings) {
	needs := func(name change.Namespace, _ source.Info) bool { return e.imageNeed(name) != OK }
	if len(s.where(needs)) == 0 || e.mongo.Server.Major < 6 { // the collections' check has refused 5.0
		return nil
	}
	lacking := func(need Level) []string {
		return s.where(func(name change.Namespace, info source.Info) bool {
			return e.imageNeed(name) == need && info.Options != nil && !info.HasImages()
		})
	}
	all.about(lacking(Fault), Fault, "they are required, and off for %s", enableImages)
	all.about(lacking(Warning), Warning, "they are off for %s, whose events will come without them", enableImages)
	all.about(s.where(func(name change.Namespace, info source.Info) bool { return needs(name, info) && info.Options == nil }),
		Unchecked, "the options of %s cannot be seen", always("create the collection, or grant the user listCollections on its database"))
	return append(all.or("they are on wherever the settings use them"), e.judgeExpiry(ctx)...)
}

func enableImages(namespace string) string {
	name, _ := change.ParseNamespace(namespace)
	return capture.EnableImages(name)
}

func (e *checker) judgeExpiry(ctx context.Context) findings {
	reply, err := ask[bson.Raw](ctx, e, "admin", "getClusterParameter", "changeStreamOptions")
	if mongodb.Unauthorized(err) {
		return found(Unchecked, "the user may not see when they expire", `as an administrator, run db.adminCommand({getClusterParameter: "changeStreamOptions"})`)
	} else if err != nil {
		return unchecked(fmt.Errorf("read their expiry: %w", err))
	}
	seconds, expires := reply.Lookup("clusterParameters", "0", "preAndPostImages", "expireAfterSeconds").AsInt64OK()
	if !expires {
		return ok("they last as long as the oplog")
	}
	expiry := time.Duration(seconds) * time.Second
	if log, err := e.oplog(); err == nil && expiry >= max(log.window(), shortWindow) {
		return ok(fmt.Sprintf("they expire after %s, which outlasts the oplog", expiry))
	}
	return found(Warning, fmt.Sprintf("they expire after %s, so a bridge that is further behind finds events without them", expiry),
		capture.KeepImages)
}
