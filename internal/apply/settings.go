package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
)

// Settings say which topics go where.
type Settings struct {
	URI        setting.Secret `env:"APPLY_URI" reload:"no" help:"The connection string of the target, a replica set or mongos. Where it is set, status and verify are about the target."`
	URIFile    string         `env:"APPLY_URI_FILE" reload:"no" help:"A file that holds APPLY_URI."`
	Topics     Topics         `env:"APPLY_TOPICS" example:"shop.orders,logs.*" help:"The topics to write into the target, as names and patterns."`
	Rename     Renames        `env:"APPLY_RENAME" example:"shop.*=copy.*,logs.web=archive.web" help:"Other names for collections on the target, with each * on both sides. A name wins over a pattern, and of two patterns the first wins."`
	AuditTopic string         `env:"APPLY_AUDIT_TOPIC" help:"The bridge's audit topic, from which collection options and indexes come, or off. Without it the topic is {name}.audit."`
	Existing   Existing       `env:"APPLY_EXISTING" envDefault:"refuse" help:"What happens when a collection on the target already holds other data."`
	OneWay     setting.Bool   `env:"APPLY_ONE_WAY" help:"Confirms that no other sync brings the changes of the target back to the source. It is needed to write to an existing collection where no bridge can report that."`
	Skip       RecordIDs      `env:"APPLY_SKIP" example:"shop.orders:0:1234" help:"Records or gaps to pass over, each as topic:partition:offset."`
}

// Set reports whether there is a target.
func (s Settings) Set() bool { return s.URI != "" || s.URIFile != "" }

var legalTopic = regexp.MustCompile(`^[A-Za-z0-9._*-]{1,249}$`)

// Validate checks what applying needs beyond a target.
func (s Settings) Validate() error {
	switch audit := s.audit("name"); {
	case len(s.Topics) == 0:
		return setting.Invalid("APPLY_TOPICS", errors.New("required: names or patterns of topics, such as shop.orders,logs.*"))
	case audit != "" && (!legalTopic.MatchString(audit) || strings.Contains(audit, "*")):
		return setting.Invalid("APPLY_AUDIT_TOPIC", fmt.Errorf("%q is neither off nor one topic, such as shop.audit", s.AuditTopic))
	}
	return nil
}

// audit returns the name of the audit topic, or "" if it is off.
func (s Settings) audit(name string) string {
	topic := cmp.Or(strings.Trim(s.AuditTopic, ", "), "{name}.audit")
	if strings.EqualFold(topic, "off") {
		return ""
	}
	return strings.ReplaceAll(topic, "{name}", name)
}

// CheckTarget checks the target's URI without connecting. For an SRV URI it asks DNS.
func (s Settings) CheckTarget() error {
	uri, err := setting.Reveal("APPLY_URI", s.URI, s.URIFile)
	if err != nil {
		return err
	}
	if uri == "" {
		return setting.Invalid("APPLY_URI", errors.New("required: the target, such as mongodb://host:27017/?replicaSet=rs0"))
	}
	parsed, err := mongodb.Options("APPLY_URI", uri, "")
	if err == nil && parsed.ReadPreference != nil && parsed.ReadPreference.Mode() != readpref.PrimaryMode {
		return setting.Invalid("APPLY_URI", errors.New("remove readPreference: only the primary knows what has been applied"))
	}
	return err
}

// Connect prepares a client of the target. It does not wait for a server.
func (s Settings) Connect(appName string) (*mongodb.Client, error) {
	if err := s.CheckTarget(); err != nil {
		return nil, err
	}
	client, err := mongodb.Connect(mongodb.Settings{URI: s.URI, URIFile: s.URIFile}, appName)
	return client, asTargetError(err)
}

// InspectTarget learns what the target is, and refuses one that apply cannot use.
func InspectTarget(ctx context.Context, to *mongodb.Client) error {
	return asTargetError(to.Inspect(ctx))
}

// asTargetError names APPLY_URI in an error that names MONGO_URI.
func asTargetError(err error) error {
	if bad, ok := errors.AsType[*setting.Error](err); ok {
		return setting.Invalid("APPLY_URI", fmt.Errorf("the target needs transactions, so it must be a replica set or a mongos, like a source: %w", bad.Err))
	}
	return err
}

// Topics is names and patterns, in which * stands for any run of characters.
type Topics []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Topics) UnmarshalText(text []byte) error {
	err := (*setting.List)(t).UnmarshalText(text)
	for _, topic := range *t {
		if !legalTopic.MatchString(topic) {
			return fmt.Errorf("%q is not a topic or a pattern: use letters, digits, dots, dashes, underscores and *", topic)
		}
	}
	return err
}

// Match reports whether a name or a pattern covers a topic.
func (t Topics) Match(topic string) bool {
	return slices.ContainsFunc(t, func(pattern string) bool {
		matches, _ := path.Match(pattern, topic)
		return matches
	})
}

// names returns those that are no patterns.
func (t Topics) names() []string {
	return slices.DeleteFunc(slices.Clone(t), func(topic string) bool { return strings.Contains(topic, "*") })
}

func (t Topics) hasPattern() bool { return len(t.names()) < len(t) }

// Renames gives collections other names on the target.
type Renames []rename

type rename struct{ from, to change.Pattern }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Renames) UnmarshalText(text []byte) error {
	var items setting.List
	if err := items.UnmarshalText(text); err != nil {
		return err
	}
	var exact, wild Renames
	for _, item := range items {
		left, right, _ := strings.Cut(item, "=")
		from, badFrom := change.ParsePattern(strings.TrimSpace(left))
		to, badTo := change.ParsePattern(strings.TrimSpace(right))
		switch stars := func(part string) int { return strings.Count(part, "*") }; {
		case badFrom != nil || badTo != nil:
			return fmt.Errorf("%q is not a rename such as shop.*=copy.* or shop.orders=copy.sales: %w", item, cmp.Or(badFrom, badTo))
		case stars(from.Database) != stars(to.Database) || stars(from.Collection) != stars(to.Collection):
			return fmt.Errorf("%q must have each * on both sides, so that no two collections get one name", item)
		case change.Namespace(to).Internal():
			return fmt.Errorf("%s is internal to MongoDB or to Tailrace", to)
		case from.Exact():
			exact = append(exact, rename{from, to})
		default:
			wild = append(wild, rename{from, to})
		}
	}
	*r = append(exact, wild...)
	return nil
}

// Of returns a collection's name on the target. A name beats a pattern, and then the first wins.
func (r Renames) Of(name change.Namespace) change.Namespace {
	for _, rule := range r {
		if rule.from.Match(name) {
			return change.Namespace{
				Database:   substitute(rule.from.Database, rule.to.Database, name.Database),
				Collection: substitute(rule.from.Collection, rule.to.Collection, name.Collection),
			}
		}
	}
	return name
}

// substitute gives each * of to what that of from has matched in name.
func substitute(from, to, name string) string {
	expression := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(from), `\*`, "(.*)") + "$"
	matched, parts := regexp.MustCompile(expression).FindStringSubmatch(name), strings.Split(to, "*")
	for i := 1; i < len(matched); i++ {
		parts[i] = matched[i] + parts[i]
	}
	return strings.Join(parts, "")
}

// Existing is what happens to a target collection that holds other data.
type Existing string

// The choices.
const (
	Refuse  Existing = "refuse"
	Replace Existing = "replace" // drop it
	Keep    Existing = "keep"    // it is the source as of the topic's start
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (e *Existing) UnmarshalText(text []byte) error {
	return setting.Choose(e, text, Refuse, Replace, Keep)
}

// A recordID is one offset of one partition.
type recordID struct {
	topic     string
	partition int
	offset    int64
}

func (p recordID) String() string { return fmt.Sprintf("%s:%d:%d", p.topic, p.partition, p.offset) }

// RecordIDs is a list of topic:partition:offset.
type RecordIDs []recordID

var recordIDText = regexp.MustCompile(`^([A-Za-z0-9._-]+)\s*:\s*(\d{1,9})\s*:\s*(\d{1,18})$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *RecordIDs) UnmarshalText(text []byte) error {
	var items setting.List
	err := items.UnmarshalText(text)
	*p = nil
	for _, item := range items {
		parts := recordIDText.FindStringSubmatch(item)
		if parts == nil {
			return fmt.Errorf("%q is not topic:partition:offset, such as shop.orders:0:1234", item)
		}
		partition, _ := strconv.Atoi(parts[2])
		offset, _ := strconv.ParseInt(parts[3], 10, 64)
		*p = append(*p, recordID{parts[1], partition, offset})
	}
	return err
}
