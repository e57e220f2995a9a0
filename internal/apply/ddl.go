package apply

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

// ddl makes the target's collections what a topic's state says. It saves the
// state before each step that a replaced instance must not take.
type ddl struct {
	settings   Settings
	origin     origin
	target     target
	claim      claim
	state      *topicState
	isSource   func(change.Namespace) bool
	behind     bool   // the topic has records to apply
	unreported string // why the syncs that write to the source are not known, or ""
	log        *slog.Logger
}

// apply drops, creates or alters what the target has for one name of the source.
func (d ddl) apply(ctx context.Context, c *collection) error {
	if err := d.rename(c); err != nil {
		return err
	}
	follows := c.leftBehind(d.settings.Rename) == nil && c.kind() != encryptedKind
	if !c.Owned && (!follows || !c.Exists && (c.Admitted || d.settings.Existing == Refuse)) {
		c.ViewDue = false
		return nil
	}
	info, err := d.target.describe(ctx, c.Target)
	if err != nil {
		return err
	}
	if c.NeedsDrop && (info.Kind == "view" || c.kind() != plainKind) { // the name stands for another kind of thing now
		if err := d.drop(ctx, c, info); err != nil {
			return err
		}
		info = source.Info{}
	}
	switch {
	case !follows:
		c.Owned = false
	case c.kind() == viewKind:
		err = d.defineView(ctx, c, info)
	default:
		err = d.applyPlain(ctx, c, info)
	}
	if err == nil {
		c.ViewDue = false
	}
	return err
}

func (d ddl) applyPlain(ctx context.Context, c *collection, info source.Info) error {
	if err := d.check(c, info); err != nil {
		return err
	}
	if !c.Owned {
		if err := d.admit(ctx, c, info); err != nil {
			return err
		}
	}
	if c.NeedsDrop {
		if err := d.drop(ctx, c, info); err != nil {
			return err
		}
		info = source.Info{}
	}
	if !c.Exists {
		return nil
	}
	if err := d.announce(ctx, c); err != nil { // before a bridge on the target can see the collection
		return err
	}
	return d.define(ctx, c, info)
}

func (d ddl) rename(c *collection) error {
	name := d.settings.Rename.Of(c.Source)
	if name == c.Target {
		return nil
	}
	if c.Owned {
		return refusal("%s has been applied to %s, and TAILRACE_APPLY_RENAME now makes that %s: "+
			"undo the change, or start over under another TAILRACE_NAME", c.Source, c.Target, name)
	}
	c.Target = name
	c.Admitted = false
	c.ShardKey = nil
	return nil
}

// checkTarget refuses a name that must never be written.
func (d ddl) checkTarget(c *collection, info source.Info) error {
	if c.Target.Internal() {
		return refusal("%s is internal to MongoDB or to Tailrace: choose another name with TAILRACE_APPLY_RENAME", c.Target)
	}
	return d.origin.check(c, info, d.settings.Existing, d.isSource)
}

// check also refuses a collection that no transaction can write.
func (d ddl) check(c *collection, info source.Info) error {
	if err := d.checkTarget(c, info); err != nil {
		return err
	}
	switch {
	case isSet(c.Definition.Options, "capped"):
		return refusal("%s is a capped collection, which no transaction can write: leave topic %s out of TAILRACE_APPLY_TOPICS", c.Source, d.claim.topic)
	case info.Capped():
		return refusal("%s on the target is a capped collection, which no transaction can write: drop it, or choose another name with TAILRACE_APPLY_RENAME", c.Target)
	case !info.Watchable():
		return refusal("%s on the target is a %s: drop it, or choose another name with TAILRACE_APPLY_RENAME", c.Target, info.Kind)
	}
	return nil
}

func (d ddl) reserve(ctx context.Context, c *collection) error {
	reserved, err := d.claim.store.reserve(ctx, c)
	if err == nil && reserved.Source != c.Source.String() {
		return refusal("%s and %s would both be applied to %s: change TAILRACE_APPLY_RENAME", reserved.Source, c.Source, c.Target)
	}
	return err
}

// admit deals with what the target has under a name that we are about to use.
func (d ddl) admit(ctx context.Context, c *collection, info source.Info) error {
	if err := d.reserve(ctx, c); err != nil {
		return err
	}
	c.TargetUUID = info.UUID
	if info.Kind != "" {
		switch holds, err := d.target.holdsData(ctx, c.Target); {
		case err != nil:
			return err
		case !holds:
		case d.settings.Existing == Refuse:
			return refusal("%s on the target already holds other data: drop it, or take it over with TAILRACE_APPLY_EXISTING=replace, "+
				"which drops it, or keep, for a restored backup of the source", c.Target)
		default:
			c.Owned = true
			c.NeedsDrop = d.settings.Existing == Replace || c.Cutoff != ""
			c.Exists = c.Exists || !c.NeedsDrop // no record will say so to a collection that is owned
		}
	}
	c.Admitted = true
	return nil
}

// drop saves the state between looking and dropping, which proves that what was seen is not a successor's work.
func (d ddl) drop(ctx context.Context, c *collection, info source.Info) (err error) {
	if info.ShardKey != nil {
		c.ShardKey, err = d.target.shardKey(ctx, c.Target)
		if err != nil {
			return err
		}
	}
	if err := d.claim.saveState(ctx, d.state); err != nil {
		return err
	}
	if info.Kind != "" {
		d.log.Info("dropping a collection on the target", "ns", c.Target.String(), "toCopyAgain", c.Exists)
		if err := d.target.drop(ctx, c.Target, info); err != nil {
			return err
		}
	}
	c.Owned = false
	c.NeedsDrop = false
	c.TargetLost = false
	return nil
}

// define creates or alters a collection that exists at the source.
func (d ddl) define(ctx context.Context, c *collection, info source.Info) (err error) {
	switch {
	case c.Owned && (c.TargetLost || d.target.replaced(c, info)):
		c.TargetLost = true
		return cmp.Or(d.claim.saveState(ctx, d.state), error(&parkError{reason: gap, message: fmt.Sprintf(
			"topic %s: %s has been dropped on the target; `tailrace snapshot %s` at the source has it copied again", d.claim.topic, c.Target, c.Source.ShellWord())}))
	case info.Kind != "" && c.Definition.Options != nil && fixedOptions(c.Definition.Options) != fixedOptions(bsoncore.Document(info.Options)):
		return refusal("%s on the target differs from %s in its collation or clustering, which cannot be changed: drop it", c.Target, c.Source)
	}
	if err := d.target.create(ctx, c, info); err != nil {
		return err
	}
	if info.Kind == "" {
		info, err = d.target.describe(ctx, c.Target)
	} else {
		err = alterer{d.target, d.claim.track, c, info, d.log}.relax(ctx, c.Definition.Stale)
	}
	if err != nil {
		return err
	}
	c.Owned = true
	c.TargetUUID = info.UUID
	c.ShardKey = nil
	c.Definition.Stale = nil
	return nil
}
