package format

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"tailrace/internal/change"
)

const maxTopicLength = 249

// Topic returns a collection's topic. The template may hold {db}, {collection}
// and {name}; "" is the format's default. A name that Kafka would refuse is
// cleaned, and ends in a hash that keeps it distinct. fallback is another
// stable name, for when Kafka holds name to collide with an existing topic.
// Fields of the document, as in {doc.tenant}, stay as they are. The routers
// among the transforms have been applied.
func (s Settings) Topic(template, connector string, namespace change.Namespace) (name, fallback string) {
	name, fallback = s.UntransformedTopic(template, connector, namespace)
	if routed := s.Transforms.Route(name); routed != name {
		return topicNames(routed, false)
	}
	return name, fallback
}

// UntransformedTopic is Topic without the transforms.
func (s Settings) UntransformedTopic(template, connector string, namespace change.Namespace) (name, fallback string) {
	template = strings.TrimSpace(template)
	if template == "" {
		template = s.defaultTopic(connector)
	}
	if IsRouted(template) {
		name = routedTopic(template, connector, namespace)
		return name, name
	}
	// Debezium cleans a name without a hash, and its consumers subscribe to that.
	return topicNames(expandTopic(template, connector, namespace), s.Format == Debezium)
}

func topicNames(wanted string, onlyCleaned bool) (name, fallback string) {
	if clean := cleanTopic(wanted); legalTopic(clean) && (clean == wanted || onlyCleaned) {
		return clean, hashedTopic(wanted, wanted)
	}
	return hashedTopic(wanted, wanted), hashedTopic(wanted, wanted+"\x00")
}

// routedTopic fills in all of a template but the document's fields.
func routedTopic(template, connector string, namespace change.Namespace) string {
	return expandTopic(template, connector, change.Namespace{Database: legalPart(namespace.Database), Collection: legalPart(namespace.Collection)})
}

func legalPart(name string) string {
	if cleanTopic(name) == name {
		return name
	}
	return hashedTopic(name, name)
}

func (s Settings) defaultTopic(connector string) string {
	if s.Format == Debezium {
		return s.Debezium.prefix(connector) + ".{db}.{collection}"
	}
	return "{db}.{collection}"
}

// CheckTopicTemplate refuses a template whose own text no topic name may hold.
func CheckTopicTemplate(template string) error {
	template = strings.TrimSpace(template)
	if template != "" && !legalTopic(expandTopic(documentVariable.ReplaceAllString(template, "f"), "n", change.Namespace{Database: "d", Collection: "c"})) {
		return fmt.Errorf("%w, and {db}, {collection}, {name} or {doc.FIELD}", notATopic(template))
	}
	return nil
}

func notATopic(name string) error {
	return fmt.Errorf("%q is not a topic name: use up to %d letters, digits, '.', '_' and '-'", name, maxTopicLength)
}

func expandTopic(template, connector string, namespace change.Namespace) string {
	return strings.NewReplacer("{db}", namespace.Database, "{collection}", namespace.Collection, "{name}", connector).Replace(template)
}

func legalTopic(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxTopicLength && cleanTopic(name) == name
}

func cleanTopic(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || r == '-' || isAlphanumeric(r) {
			return r
		}
		return '_'
	}, name)
}

func isAlphanumeric(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}

func hashedTopic(name, identity string) string {
	sum := sha256.Sum256([]byte(identity))
	suffix, clean := fmt.Sprintf("-%x", sum[:6]), cleanTopic(name)
	return clean[:min(len(clean), maxTopicLength-len(suffix))] + suffix
}
