package capture

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

const (
	// The whole inventory is repeated so that the audit topic's retention never takes the last one.
	inventoryInterval = time.Hour
	appliedInterval   = 2 * time.Second
)

// inventory tells the audit topic what `tailrace apply` must know and no event or
// snapshot says: which of the watched names are views, time series or encrypted
// collections, and which collections are the target of another sync.
type inventory struct {
	first    bool // this is the one worker that reports for the connector
	settings plan.Settings
	source   Source
	auditor  *auditor

	listed  time.Time // when all of it was last reported
	asked   time.Time // when the applied collections were last read
	denied  bool      // the user may not read them
	applied map[change.Namespace][]change.Sync
}

// report reports all of it.
func (i *inventory) report(ctx context.Context) error {
	if !i.first || i.auditor.route == nil || !slices.ContainsFunc(i.settings.Profiles, func(p plan.Profile) bool { return p.Appliable() }) {
		return nil
	}
	now, err := i.source.Now(ctx)
	if err != nil {
		return err
	}
	listed, err := i.source.Catalog(ctx, i.settings.Selector())
	if err != nil {
		return err
	}
	applied, err := i.readApplied(ctx)
	if err != nil {
		return err
	}
	catalog := change.Catalog{ClusterTime: now, Definitions: []string{}, Applied: []string{}, Denied: i.denied}
	for _, name := range sortedNames(listed) {
		info := listed[name]
		if info.Watchable() && !change.Encrypted(name, info.Options) {
			continue
		}
		catalog.Definitions = append(catalog.Definitions, name.String())
		if err := auditValue(i.auditor, name, change.AuditDefinition, change.Definition{ClusterTime: now, Options: optionsOf(info.Kind, info.Options)}); err != nil {
			return err
		}
	}
	for _, name := range sortedNames(applied) {
		catalog.Applied = append(catalog.Applied, name.String())
	}
	i.applied = nil
	if err := i.reportApplied(applied); err != nil {
		return err
	}
	i.listed = time.Now()
	return auditValue(i.auditor, change.Namespace{}, change.AuditCatalog, catalog)
}

// optionsOf stands in for options that the user may not list, with enough to tell the kind.
func optionsOf(kind string, options bson.Raw) bson.Raw {
	switch builder := bsoncore.NewDocumentBuilder(); {
	case options != nil:
		return options
	case kind == "view":
		return bson.Raw(builder.AppendString("viewOn", "").Build())
	case kind == "timeseries":
		return bson.Raw(builder.StartDocument("timeseries").FinishDocument().Build())
	default:
		return bson.Raw(builder.Build())
	}
}

// update reports what is due. What MongoDB does not answer waits for the next time, since the stream reports an outage.
func (i *inventory) update(ctx context.Context) error {
	if i.listed.IsZero() || time.Since(i.asked) < appliedInterval {
		return nil
	}
	defer func() { i.asked = time.Now() }()
	if time.Since(i.listed) >= inventoryInterval {
		_ = i.report(ctx) // a failure of the queue ends the loop at its next flush
		return nil
	}
	if i.denied {
		return nil
	}
	briefly, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	applied, err := i.readApplied(briefly)
	if err != nil {
		return nil
	}
	return i.reportApplied(applied)
}

func (i *inventory) readApplied(ctx context.Context) (map[change.Namespace][]change.Sync, error) {
	all, err := i.source.Applied(ctx)
	i.denied = mongodb.Unauthorized(err)
	if err != nil && !i.denied {
		return nil, err
	}
	applied := map[change.Namespace][]change.Sync{}
	for _, one := range all {
		if name, err := change.ParseNamespace(one.Namespace); err == nil && i.settings.Selector().Match(name) {
			applied[name] = append(applied[name], one.From...)
		}
	}
	return applied, nil
}

// reportApplied reports each collection whose syncs are others than were last reported.
func (i *inventory) reportApplied(applied map[change.Namespace][]change.Sync) error {
	either := maps.Clone(applied)
	maps.Copy(either, i.applied)
	for _, name := range sortedNames(either) {
		if slices.Equal(applied[name], i.applied[name]) {
			continue
		}
		if err := auditValue(i.auditor, name, change.AuditApplied, change.Applied{Namespace: name.String(), From: applied[name]}); err != nil {
			return err
		}
	}
	i.applied = applied
	return nil
}
