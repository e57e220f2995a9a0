package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

// routedSettings have the document collections share three topics, by tenant, and key them by number.
var routedSettings = []string{"RULE_DOC_TOPIC=tenant.{doc.tenant}", "RULE_DOC_KEY=namespace-id", "RULE_DOC_KEY_FIELD=number", "RULE_DOC_HEADERS=email"}

var tenantTopics = []string{"tenant.0", "tenant.1", "tenant.2"}

// A write changes its document's tenant and number more often than not. No two documents have one number.
func (d document) tenant() int32 { return d.version % 3 }
func (d document) number() int32 { return d.id*10 + d.version%2 }

// ListImages has the collections listed with stored images, so that updates come with theirs.
// Without it their options are hidden, and a cursor that asks still gets pre-images.
func (s *Simulation) ListImages() {
	s.oplog.options = bson.Raw(bsoncore.NewDocumentBuilder().
		StartDocument("changeStreamPreAndPostImages").AppendBoolean("enabled", true).FinishDocument().Build())
}

// withImages adds to the event of the entry at an index the images that a cursor asks for.
func (o *oplog) withImages(spec source.Spec, index int, event bsoncore.Document) bsoncore.Document {
	e := o.entries[index]
	if spec.Images && e.op == change.Update {
		event = change.AppendWithDocument(nil, event, e.document.bson())
	}
	if !spec.Before || !e.op.OnDocument() || e.op == change.Insert {
		return event
	}
	before := o.entries[index-1].after[e.namespace].documents[e.document.id]
	return bsoncore.BuildDocumentFromElements(nil, event[4:len(event)-1], bsoncore.AppendDocumentElement(nil, "fullDocumentBeforeChange", before.bson()))
}

// drawRouting gives some histories routedSettings.
func (h *history) drawRouting() {
	h.routed = h.random.IntN(3) == 0
	if !h.routed {
		return
	}
	h.extra = append(h.extra, routedSettings...)
	if h.random.IntN(3) > 0 {
		h.ListImages()
	}
}

func (h *history) topicsOf(collection string) []string {
	if h.routed && slices.Contains(documentCollections, collection) {
		return tenantTopics
	}
	return []string{"db." + collection}
}

// checkRouted checks that each tenant's topic, folded by offset and by position,
// has exactly that tenant's documents of a collection, under their numbers.
func (h *history) checkRouted(collection string) {
	namespace := Namespace(collection)
	prefix := fmt.Sprintf(`{"ns":"%s",`, namespace)
	for tenant, topic := range tenantTopics {
		want := map[string]int32{}
		for _, document := range h.oplog.last().after[namespace].documents {
			if int(document.tenant()) == tenant && document.isPublishedIn(collection) {
				want[fmt.Sprintf(`%s"number":%d}`, prefix, document.number())] = document.version
			}
		}
		partitions, byOffset := h.Records(topic), map[string]int32{}
		for i := range partitions {
			partitions[i] = slices.DeleteFunc(partitions[i], func(r Record) bool { return !strings.HasPrefix(r.Key, prefix) })
			maps.Copy(byOffset, fold(partitions[i]))
		}
		fresh, _ := withoutReplays(partitions)
		if byPosition := fold(fresh); !maps.Equal(byOffset, want) || !maps.Equal(byPosition, want) {
			h.t.Errorf("%s has %v by offset and %v by position, and %s has %v\n%s", topic, byOffset, byPosition, collection, want, h.Dump(topic))
		}
	}
}
