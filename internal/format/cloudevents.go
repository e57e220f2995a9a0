package format

import (
	"net/url"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

var cloudEventsHeaders = []string{"ce_specversion", "ce_id", "ce_source", "ce_type", "ce_subject", "ce_time", "content-type"}

// newCloudEvents is the event format in the binary content mode of the
// CloudEvents 1.0 Kafka binding: the attributes are headers.
func (e *Encoder) newCloudEvents(s Settings, c Collection) func(*Output, *change.Event, address) error {
	version, contentType := []byte("1.0"), []byte("application/json")
	if s.Encoding == BSON {
		contentType = []byte("application/bson")
	}
	source := []byte("/tailrace/" + url.PathEscape(c.Connector) + "/" + url.PathEscape(c.Namespace.Database) + "/" + url.PathEscape(c.Namespace.Collection))
	return func(out *Output, event *change.Event, to address) error {
		out.header("ce_specversion", version)
		out.header("ce_id", event.Position)
		out.header("ce_source", source)
		out.header("ce_type", out.keep(append(append(out.bytes, "tailrace.mongodb."...), event.Op...)))
		if event.Op.OnDocument() {
			out.header("ce_subject", out.keep(AppendIdentity(out.bytes, rawbson.Document(event.Key))))
		}
		var facts eventFacts
		facts.read(event)
		out.header("ce_time", out.keep(facts.time().UTC().AppendFormat(out.bytes, time.RFC3339Nano)))
		out.header("content-type", contentType)
		return e.event(out, event, to)
	}
}
