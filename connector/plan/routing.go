package plan

import (
	"fmt"
	"strings"

	"tailrace/internal/format"
	"tailrace/internal/setting"
)

// mostTopics keeps a collection's checkpoint, which names each of its topics, within one record.
const mostTopics = 5000

// completeRoute tells the format of a topic that the documents name.
func (c *CollectionSettings) completeRoute() error {
	if c.TopicLimit < 1 || c.TopicLimit > mostTopics {
		return setting.Invalid("TOPIC_LIMIT", fmt.Errorf("use a number from 1 to %d", mostTopics))
	}
	if format.IsRouted(c.Topic) {
		c.Format.Route = strings.TrimSpace(c.Topic)
	}
	return nil
}

// completeImages has events come with the images that hold the fields of the topic,
// the key and the headers. Records still show only those that were asked for.
func (c *CollectionSettings) completeImages() error {
	reads := c.Format.Reads()
	for _, path := range c.Format.PlacingPaths() {
		if reads.Before && c.Pipeline.Computes(path) {
			return setting.Invalid("PIPELINE", fmt.Errorf("it computes %s, from which a topic or a key is made, "+
				"so a delete could not find where its document was: use a field that is stored", path))
		}
	}
	c.Format.Unasked = format.Images{Document: reads.Document && c.FullDocument == DocumentOff, Before: reads.Before && c.Before == BeforeOff}
	// A lookup would show a later value, and so a move before its time.
	if reads.Document && c.FullDocument != DocumentRequired && (reads.Before || c.FullDocument != DocumentLookup) {
		c.FullDocument = DocumentImageOrLookup
	}
	return nil
}

// Unappliable returns the setting under which a collection's records cannot be applied to another MongoDB, or "".
func (c *CollectionSettings) Unappliable() string {
	switch format := c.Format; {
	case format.Route != "":
		return "TAILRACE_TOPIC=" + format.Route
	case len(format.KeyFields) > 0:
		return "TAILRACE_KEY_FIELD"
	case format.KeyEncoding.IsTyped():
		return "TAILRACE_KEY_ENCODING=" + string(format.KeyEncoding)
	case format.Traits().Folds && c.sharesTopic():
		return "TAILRACE_KEY=namespace-id"
	case format.Unasked.Document: // a delta that needs its document would come without it
		return "TAILRACE_HEADERS without TAILRACE_FULL_DOCUMENT"
	}
	return ""
}

// sharesTopic reports whether the collection's keys are told apart from those of others in one topic.
func (c *CollectionSettings) sharesTopic() bool { return c.Format.Key == format.KeyNamespaceID }
