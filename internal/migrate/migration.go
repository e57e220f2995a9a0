// Package migrate turns the settings and offsets of Debezium's and MongoDB's
// source connectors into ours, and our positions back into theirs. Every option
// is translated, refused or reported; none is passed over in silence, and no
// report quotes a secret.
package migrate

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/format"
	"tailrace/internal/setting"
)

// Migration is a connector in our terms.
type Migration struct {
	Connector string // its name in Connect
	Variables []Variable
	Checks    []Remark // what the user must look at
	Obsolete  []Remark // options that no longer matter
	Ignored   []Remark // options that the connector itself does not read

	// OffsetsTopic is where Connect keeps its position, if the options or the worker say.
	OffsetsTopic string

	peer           peer
	version        Version // the connector's release, given or assumed
	versionAssumed bool
	guessed        []string // "key" and "value", where the converter is the worker's and that is unknown
	options        Options  // as the connector gets them
	listChecks     []listCheck
}

// Variable is one of our settings, without the prefix.
type Variable struct {
	Name, Value string
	option      string // that it comes from
}

// String quotes the variable for a shell.
func (v Variable) String() string {
	return setting.Prefix + v.Name + "='" + strings.ReplaceAll(v.Value, "'", `'\''`) + "'"
}

// Remark says something of an option.
type Remark struct{ Option, Text string }

func (r Remark) String() string { return r.Option + ": " + r.Text }

// Refusal lists the options that stand in the way.
type Refusal []Remark

func (r Refusal) Error() string {
	var text strings.Builder
	text.WriteString("these options cannot be carried over:")
	for _, remark := range r {
		text.WriteString("\n  " + remark.String())
	}
	return text.String()
}

// peer is one of the connectors.
type peer struct {
	translate func(*translation)
	table     table
	offsets   layout
	releases  releases
	// managed turns the options of a hosted service into those of the connector that it runs.
	managed func(*translation)
}

func peerOf(class string) (peer, bool) {
	mongoKafka := peer{translate: (*translation).mongoKafka, table: mongoKafkaTable, offsets: mongoKafkaLayout{}, releases: mongoKafkaReleases}
	// Connect also takes a class's simple name, with or without its last word.
	switch strings.TrimSuffix(class, "Connector") {
	case "io.debezium.connector.mongodb.MongoDb", "MongoDb":
		return peer{translate: (*translation).debezium, table: debeziumTable, offsets: debeziumLayout{}, releases: debeziumReleases}, true
	case "com.mongodb.kafka.connect.MongoSource", "MongoSource":
		return mongoKafka, true
	case "MongoDbAtlasSource":
		mongoKafka.managed = (*translation).confluentCloud
		return mongoKafka, true
	}
	return peer{}, false
}

// translation is a Migration under way.
type translation struct {
	Migration
	placeholders
	left     Options         // not yet dealt with, their placeholders hidden
	defined  map[string]bool // the names that have been asked for
	refusals Refusal

	watch, exclude change.Patterns
	rules          map[string]int // how many of each kind
}

// Deployment is what decides a connector's records and is not among its options. Any part may be missing.
type Deployment struct {
	Name    string // stands in where the options have none
	Version Version
	Worker  Options
}

// Translate returns settings that load and keep the connector's behaviour, or a Refusal.
func Translate(options Options, deployment Deployment) (*Migration, error) {
	peer, known := peerOf(options["connector.class"])
	if !known {
		return nil, Refusal{{"connector.class", fmt.Sprintf("%q is not Debezium's MongoDbConnector, MongoDB's MongoSourceConnector or Confluent's MongoDbAtlasSource", options["connector.class"])}}
	}
	t := &translation{peer: peer, options: withOurProviders(options, deployment.Worker), left: Options{}, defined: map[string]bool{}, rules: map[string]int{}}
	for _, option := range slices.Sorted(maps.Keys(t.options)) {
		t.assume(option, t.options[option])
	}
	t.take("connector.class")
	t.name(deployment.Name)
	if peer.managed != nil {
		t.version = peer.releases.imitated
		peer.managed(t)
	} else {
		t.settleVersion(deployment.Version)
		t.check("java.version", "the worker's Java is taken to be %s; if it is %s or %s, set TAILRACE_CONNECTOR_JAVA, "+
			"or characters newer than Unicode 13 will be escaped where the connector left them as they are", format.Java17, format.Java21, format.Java25)
	}
	t.inherit(withOurProviders(deployment.Worker, nil))
	peer.translate(t)
	t.kafka()
	t.topicConfig()
	t.apply("", peer.table)
	t.apply("", connectTable)
	t.ignoreRest("")
	if len(t.refusals) == 0 {
		t.validate()
	}
	for _, remarks := range [][]Remark{t.refusals, t.Checks, t.Obsolete, t.Ignored} {
		for i := range remarks {
			remarks[i].Text = t.reveal(remarks[i].Text)
		}
	}
	if len(t.refusals) > 0 {
		return nil, t.refusals
	}
	for i := range t.Variables {
		t.Variables[i].Value = t.reveal(t.Variables[i].Value)
	}
	t.checkPlaceholders()
	return &t.Migration, nil
}

var notInAName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func (t *translation) name(otherwise string) {
	name := t.take("name")
	if name == "" {
		name = otherwise
		t.check("name", "there is none, so it is taken to be %q", name)
	}
	t.Connector = t.reveal(name)
	if clean := notInAName.ReplaceAllString(name, "-"); clean != name { // two connectors must not share their positions
		sum := sha256.Sum256([]byte(name))
		name = strings.TrimLeft(fmt.Sprintf("%s-%x", clean, sum[:4]), "-")
	}
	t.set("name", "NAME", name)
}

func (t *translation) refuse(option, text string, values ...any) {
	t.refusals = append(t.refusals, Remark{option, fmt.Sprintf(text, values...)})
}

func (t *translation) check(option, text string, values ...any) {
	t.Checks = append(t.Checks, Remark{option, fmt.Sprintf(text, values...)})
}

func (t *translation) obsolete(option, why string) {
	t.Obsolete = append(t.Obsolete, Remark{option, why})
}

// validate loads the settings as `run` would, and lays any fault on its option.
func (t *translation) validate() {
	for _, v := range t.Variables {
		if strings.ContainsAny(t.reveal(v.Value), "\n\r\x00") {
			t.refuse(v.option, "it holds a line break or a zero byte")
			return
		}
	}
	settings, err := config.Load(t.validatedEnvironment())
	if err == nil {
		err = errors.Join(settings.Connector.Validate(), settings.ForCollections())
	}
	if err == nil && !t.hides(string(settings.Mongo.URI)) {
		settings.Mongo.URI = setting.Secret(withoutFiles(string(settings.Mongo.URI)))
		err = settings.Mongo.Validate()
	}
	if bad, ok := errors.AsType[*setting.Error](err); ok && t.variable(bad.Variable).option != "" {
		t.refuse(t.variable(bad.Variable).option, "%v", bad)
	} else if err != nil {
		t.refuse("connector.class", "%v", err)
	}
}
