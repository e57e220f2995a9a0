package plan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/setting"
	"tailrace/internal/source"
	"tailrace/sink"
)

// Settings are those of a whole connector.
type Settings struct {
	Name            string          `env:"NAME" reload:"no" example:"shop" help:"The connector's name, which is required: up to 200 letters, digits, dots, dashes and underscores. Instances with the same name share the work and the checkpoints."`
	Watch           change.Patterns `env:"WATCH" example:"shop.orders,logs.*" help:"The collections to publish, as names and patterns. The only wildcard is *, and names are case-sensitive."`
	Exclude         change.Patterns `env:"EXCLUDE" example:"shop.tmp_*" help:"Collections to leave out, as names and patterns. For apply, these are what --finish may leave behind."`
	Scope           Scope           `env:"SCOPE" envDefault:"auto" help:"Which collections share a change stream. With auto, Tailrace chooses from WATCH."`
	CheckpointTopic string          `env:"CHECKPOINT_TOPIC" envDefault:"tailrace.checkpoints" reload:"no" help:"The compacted topic that holds the positions. It is created if it is missing, and many connectors can share it."`
	AuditTopic      string          `env:"AUDIT_TOPIC" envDefault:"{name}.audit" help:"The topic that records drops, renames, indexes and snapshots, or off."`
	Delivery        Delivery        `env:"DELIVERY" envDefault:"at-least-once" help:"Whether a crash may repeat records. With exactly-once, records are written in Kafka transactions, and consumers must read with read_committed."`
	Compression     sink.Codec      `env:"COMPRESSION" envDefault:"lz4" help:"The codec for record batches."`
	Buffer          setting.Bytes   `env:"BUFFER" envDefault:"64MiB" help:"How much memory the process may use for records that are on their way, at least 1MiB. It also limits how much is sent again after a crash."`
	StartAt         StartAt         `env:"START_AT" example:"2026-01-31T09:00:00Z" help:"A past RFC 3339 time from which a first run reads, in place of now. Later runs ignore it."`
	OnHistoryLost   OnHistoryLost   `env:"ON_HISTORY_LOST" envDefault:"stop" help:"What happens to a collection whose position has left the oplog: stop parks it, and snapshot takes a new snapshot of it."`
	CatchUp         CatchUp         `env:"CATCH_UP" envDefault:"stream" help:"How a worker that is far behind reads its events. With oplog it builds them from the oplog, which is faster, and needs find on local.oplog.rs."`
	SnapshotRate    setting.Count   `env:"SNAPSHOT_RATE" example:"5000" help:"The most documents a second that the process reads in snapshots. Without it there is no limit."`

	// Profiles has every combination of rules that a watched collection can
	// match, those with the most rules first.
	Profiles []Profile `env:"-"`
}

// Profile is the settings of the collections that match exactly some set of rules.
type Profile struct {
	Rules []Rule
	CollectionSettings
	// Variables is the text that CollectionSettings was read from, without secrets.
	Variables map[string]string
}

// Rule names the collections to which a RULE_ group of settings applies.
type Rule struct {
	Name  string
	Match change.Patterns
}

// CollectionSettings can differ by collection.
type CollectionSettings struct {
	Topic           string             `env:"TOPIC" example:"cdc.{db}.{collection}" help:"A template for the topic's name, with {db}, {collection}, {name} or a field such as {doc.tenant}. Without it the topic is {db}.{collection}."`
	TopicLimit      setting.Count      `env:"TOPIC_LIMIT" envDefault:"1000" help:"How many topics the fields of one collection may name, up to 5000."`
	Partitions      setting.Count      `env:"TOPIC_PARTITIONS" example:"6" help:"The number of partitions for a new topic, in place of the broker's default. Partitions that are added later stay unused, so that keys do not move, until this setting names the new count."`
	Replicas        setting.Count      `env:"TOPIC_REPLICAS" example:"3" help:"The replication factor for a new topic. Without it a topic gets 3 replicas, or one on each broker if there are fewer."`
	TopicConfig     broker.TopicConfig `env:"TOPIC_CONFIG" example:"retention.ms=259200000,min.insync.replicas=2" help:"Kafka's own settings for a new topic. Those of a rule are added to the general ones."`
	FullDocument    FullDocument       `env:"FULL_DOCUMENT" help:"Where the whole document of an update comes from. Without it, a format that needs the document uses the stored post-image or else looks it up, and other formats leave it out."`
	Before          Before             `env:"BEFORE" envDefault:"off" help:"Whether events carry the document as it was before the change. The collection must store pre-images."`
	Pipeline        source.Pipeline    `env:"PIPELINE" example:"[{\"$match\":{\"operationType\":\"insert\"}}]" help:"Aggregation stages that MongoDB runs on each change event, as Extended JSON."`
	Snapshot        Snapshot           `env:"SNAPSHOT" help:"Whether existing documents are published: first (initial), not at all (never), or without the changes that follow (only). The default is initial, but never for the key format and for a collection that starts at START_AT."`
	OnOversize      OnOversize         `env:"ON_OVERSIZE" envDefault:"stop" help:"What happens to a record that is too large for its topic: stop parks the collection, and reference publishes the key and headers without the value."`
	DeadLetterTopic string             `env:"DEAD_LETTER_TOPIC" example:"{name}.dead-letters" help:"A topic for events that cannot be encoded or routed, or are too large. Their collection then goes on instead of being parked. It may have {name}, {db} and {collection}."`
	// TransactionTopic is "" for none, and otherwise has {name} filled in.
	TransactionTopic string          `env:"TRANSACTION_TOPIC" example:"{name}.transactions" help:"A topic that gets a record at the end of each MongoDB transaction."`
	Format           format.Settings `section:"Records"`

	Filter         source.Query `env:"FILTER" example:"{\"status\":\"paid\"}" help:"A MongoDB query. Only the documents that match it are published."`
	SnapshotFilter source.Query `env:"SNAPSHOT_FILTER" example:"{\"year\":{\"$gte\":2025}}" help:"A MongoDB query that limits the first snapshot to the documents that match it."`
	SkipUnchanged  setting.Bool `env:"SKIP_UNCHANGED" help:"Whether to leave out an update that changes no published field."`
}

var legalName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,200}$`)

// LegalName reports whether a text can name a connector or one of its own topics.
func LegalName(text string) bool { return legalName.MatchString(text) }

// Validate checks what every command that works on a connector needs.
func (s Settings) Validate() error {
	const smallestBuffer = 1 << 20 * 95 / 100 // "1 MB" will do
	illegal := errors.New("use up to 200 letters, digits, dots, dashes and underscores")
	switch {
	case s.Name == "":
		return setting.Invalid("NAME", errors.New("required: a name such as shop, which instances that share the work have in common"))
	case !legalName.MatchString(s.Name):
		return setting.Invalid("NAME", illegal)
	case !legalName.MatchString(s.CheckpointTopic):
		return setting.Invalid("CHECKPOINT_TOPIC", illegal)
	case s.Audit() != "" && !legalName.MatchString(s.Audit()):
		return setting.Invalid("AUDIT_TOPIC", fmt.Errorf("%w and {name}, or off", illegal))
	case s.Audit() == s.CheckpointTopic:
		return setting.Invalid("AUDIT_TOPIC", errors.New("it cannot be the checkpoint topic"))
	case s.Buffer < smallestBuffer:
		return setting.Invalid("BUFFER", fmt.Errorf("%s is too small: use 1MiB or more", s.Buffer))
	}
	return nil
}

// Audit returns the name of the audit topic, or "" if there is none.
func (s Settings) Audit() string {
	if strings.EqualFold(s.AuditTopic, "off") {
		return ""
	}
	return strings.ReplaceAll(s.AuditTopic, "{name}", s.Name)
}

// TransactionalID returns the id of one of the connector's producers. With "" it is what all of them start with.
func (s Settings) TransactionalID(role string) string {
	return checkpoint.TransactionalID(s.Name, role)
}

// Heartbeats returns the profile with the fewest rules, whose heartbeat settings are the connector's.
func (s Settings) Heartbeats() *Profile { return &s.Profiles[len(s.Profiles)-1] }

// Selector returns the collections that are watched.
func (s Settings) Selector() change.Selector {
	return change.Selector{Include: s.Watch, Exclude: s.Exclude}
}

// For returns the profile of a collection.
func (s Settings) For(namespace change.Namespace) *Profile {
	for i := range s.Profiles {
		if s.Profiles[i].matches(namespace) {
			return &s.Profiles[i]
		}
	}
	return &s.Profiles[len(s.Profiles)-1] // it is not watched
}

// TopicOf returns a collection's topic, given the one that it has had, if any.
// One that had to take the fallback name keeps it.
func (s Settings) TopicOf(namespace change.Namespace, stored string) string {
	profile := s.For(namespace)
	name, fallback := profile.Format.Topic(profile.Topic, s.Name, namespace)
	if stored == fallback {
		return fallback
	}
	return name
}

func (p *Profile) matches(namespace change.Namespace) bool {
	for _, rule := range p.Rules {
		if !rule.Match.Match(namespace) {
			return false
		}
	}
	return true
}

// Complete fills in the defaults that depend on other settings, and checks the result.
func (c *CollectionSettings) Complete(whole Settings) error {
	if err := c.completeRoute(); err != nil {
		return err
	}
	if err := c.Format.Validate(); err != nil {
		return err
	}
	if err := format.CheckTopicTemplate(c.Topic); c.Topic != "" && err != nil {
		return setting.Invalid("TOPIC", err)
	}
	if err := cmp.Or(c.checkFilters(), c.Pipeline.CheckIdentity(), c.Pipeline.CheckCopies(c.Format.Fields.Hidden())); err != nil {
		return err
	}
	c.Format.Projection = c.Pipeline.Projection()
	if err := cmp.Or(c.checkTopicConfig(), c.checkDeadLetterTopic(whole)); err != nil {
		return err
	}
	if err := c.completeTransactionTopic(whole); err != nil {
		return err
	}
	traits := c.Format.Traits()
	if c.Format.Format == format.KeyOnly {
		c.Snapshot = cmp.Or(c.Snapshot, SnapshotNever)
	}
	if !time.Time(whole.StartAt).IsZero() {
		c.Snapshot = cmp.Or(c.Snapshot, SnapshotUnlessStartAt)
	}
	c.Snapshot = cmp.Or(c.Snapshot, SnapshotInitial)
	if traits.Document || c.Filter != "" {
		c.FullDocument = cmp.Or(c.FullDocument, DocumentImageOrLookup)
	}
	c.FullDocument = cmp.Or(c.FullDocument, DocumentOff)
	if traits.OnlyDocument && c.FullDocument == DocumentOff {
		return setting.Invalid("FULL_DOCUMENT", errors.New("this format needs documents: leave this unset, or use lookup, when-available or required"))
	}
	if (traits.OnlyDocument || c.Filter != "") && c.FullDocument == DocumentWhenAvailable { // without the lookup the topic would go stale
		c.FullDocument = DocumentImageOrLookup
	}
	if traits.KeyOnly && c.Filter == "" && !c.Pipeline.ReadsDocument() {
		c.FullDocument = DocumentOff
		c.Before = BeforeOff
	}
	if err := c.completeImages(); err != nil {
		return err
	}
	c.Format.ApplyHeader = c.applyHeader(whole)
	return nil
}

// StartAt is the time from which a first run reads, or zero for now.
type StartAt time.Time

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *StartAt) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "now") {
		return nil
	}
	moment, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(string(text)), " ", "T", 1))
	if err != nil || moment.Unix() < 1 || moment.After(time.Now().Add(time.Minute)) {
		return fmt.Errorf("%q is neither now nor a past RFC 3339 time such as 2026-01-31T09:00:00Z", text)
	}
	*s = StartAt(moment)
	return nil
}
