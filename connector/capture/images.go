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

// whyNoImage tells images that are off from those that have expired, which the server does not.
func (c *collection) whyNoImage() string {
	enable := EnableImages(c.Namespace)
	switch {
	case c.info.HasImages():
		return "images are on, so this one has expired or is older than that setting; keep them as long as the oplog with " + KeepImages
	case c.info.Options == nil:
		return "either images are off, which " + enable + " fixes, or they have expired, which " + KeepImages + " prevents"
	}
	return "images are off for the collection; turn them on with " + enable
}

func (c *collection) explainMissingImage(event *change.Event, variable string) error {
	return parkFor(checkpoint.MissingImage, fmt.Errorf("%s has no stored image, which TAILRACE_%s=required demands: %s; "+
		"this event can be published without one under TAILRACE_%[2]s=when-available", c.subject(event), variable, c.whyNoImage()))
}

func (c *collection) explainMissingPreImage(event *change.Event) error {
	return parkFor(checkpoint.MissingImage, fmt.Errorf("%s has no pre-image to say under which topic and key the document was: %s",
		c.subject(event), c.whyNoImage()))
}
