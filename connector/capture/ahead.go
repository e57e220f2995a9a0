package capture

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/source"
)

// Turning a value into JSON is most of the event loop's work, and depends on nothing but
// the value. So other cores do it for the events to come, which these functions name.

// expectEvents names the values of the events that will reach their encoders as they are.
func expectEvents(ahead *extjson.Ahead, events []classified) {
	ahead.Begin(len(events), func(i int) (*extjson.Dialect, bsoncore.Document) {
		c, event := events[i].collection, &events[i].event
		if c == nil || c.encoder == nil || c.Parked() || c.Profile.Filter != "" || event.Key == nil || c.needsDocument(event) {
			return nil, nil
		}
		return c.encoder.JSONSource(event)
	})
}

// expectRows names the values of a page of a snapshot.
func expectRows(ahead *extjson.Ahead, c *collection, page source.Rows) {
	if c.Profile.Pipeline != "" {
		return
	}
	var row change.Event
	build := page.Builder()
	ahead.Begin(len(page.Documents), func(i int) (*extjson.Dialect, bsoncore.Document) {
		if row.Parse(build(page.Documents[i])) != nil {
			return nil, nil
		}
		return c.encoder.JSONSource(&row)
	})
}
