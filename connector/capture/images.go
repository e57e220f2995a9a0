package capture

import (
	"fmt"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

// KeepImages says how to have stored images last as long as the oplog.
const KeepImages = `db.adminCommand({setClusterParameter: {changeStreamOptions: {preAndPostImages: {expireAfterSeconds: "off"}}}})` +
	" (on Atlas, changeStreamOptionsPreAndPostImagesExpireAfterSeconds: -1 in the cluster's advanced configuration)"

// EnableImages returns the shell command that has a collection store images.
func EnableImages(name change.Namespace) string {
	return fmt.Sprintf("db.getSiblingDB(%q).runCommand({collMod: %q, changeStreamPreAndPostImages: {enabled: true}})", name.Database, name.Collection)
}

// missingImage returns the setting that requires an image which the event lacks, or "".
func (c *collection) missingImage(event *change.Event) string {
	switch {
	case c.Profile.FullDocument == plan.DocumentRequired && event.Op == change.Update && event.Document == nil:
		return "FULL_DOCUMENT"
	case c.Profile.Before == plan.BeforeRequired && event.Op != change.Insert && event.Before == nil:
		return "BEFORE"
	}
	return ""
}

// explainMissingImage tells images that are off from those that have expired, which the server does not.
func (c *collection) explainMissingImage(event *change.Event, variable string) error {
	enable := EnableImages(c.Namespace)
	cause := "images are off for the collection; turn them on with " + enable
	if c.info.HasImages() {
		cause = "images are on, so this one has expired or is older than that setting; keep them as long as the oplog with " + KeepImages
	} else if c.info.Options == nil {
		cause = "either images are off, which " + enable + " fixes, or they have expired, which " + KeepImages + " prevents"
	}
	return parkFor(checkpoint.MissingImage, fmt.Errorf("%s has no stored image, which TAILRACE_%s=required demands: %s; "+
		"this event can be published without one under TAILRACE_%[2]s=when-available", c.subject(event), variable, cause))
}
