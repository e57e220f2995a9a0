// Package migrate turns the settings and offsets of Debezium's and MongoDB's
// source connectors into ours, and our positions back into theirs. Every option
// is translated, refused or reported; none is passed over in silence, and no
// report quotes a secret.
package migrate

import (
	"cmp"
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

	peer       peer
	version    Version // the connector's release, given or assumed
	options    Options
	listChecks []listCheck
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

// peer is one of the two connectors.
type peer struct {
	translate func(*translation)
	table     table
	offsets   layout
	latest    Version // the release whose records Tailrace writes
}

func peerOf(class string) (peer, bool) {
	// Connect also takes a class's simple name, with or without its last word.
	switch strings.TrimSuffix(class, "Connector") {
	case "io.debezium.connector.mongodb.MongoDb", "MongoDb":
		return peer{(*translation).debezium, debeziumTable, debeziumLayout{}, Version{3, 6}}, true
	case "com.mongodb.kafka.connect.MongoSource", "MongoSource":
		return peer{(*translation).mongoKafka, mongoKafkaTable, mongoKafkaLayout{}, Version{3, 0}}, true
	}
	return peer{}, false
}

// translation is a Migration under way.
type translation struct {
	Migration
	placeholders
	left     Options // not yet dealt with, their placeholders hidden
	refusals Refusal

	watch, exclude change.Patterns
	rules          map[string]int // how many of each kind
}

// Deployment is what decides a connector's records and is not among its options. Any part may be missing.
type Deployment struct {
	Name    string // stands in where the options have none
	Version Version
}

// Translate returns settings that load and keep the connector's behaviour, or a Refusal.
func Translate(options Options, deployment Deployment) (*Migration, error) {
	peer, known := peerOf(options["connector.class"])
	if !known {
		return nil, Refusal{{"connector.class", fmt.Sprintf("%q is neither Debezium's MongoDbConnector nor MongoDB's MongoSourceConnector", options["connector.class"])}}
	}
	t := &translation{peer: peer, options: options, left: Options{}, rules: map[string]int{}}
	for _, option := range slices.Sorted(maps.Keys(options)) {
		if value := options[option]; value != "" {
			t.left[option] = t.hide(value)
		}
	}
	t.take("connector.class")
	t.name(deployment.Name)
	t.version = cmp.Or(deployment.Version, peer.latest)
	peer.translate(t)
	t.check("java.version", "the worker's Java is taken to be %s; if it is %s or %s, set TAILRACE_CONNECTOR_JAVA, "+
		"or characters newer than Unicode 13 will be escaped where the connector left them as they are", format.Java17, format.Java21, format.Java25)
	t.apply("", peer.table)
	t.apply("", connectTable)
	for _, option := range slices.Sorted(maps.Keys(t.left)) {
		t.refuse(option, whyUnknown)
	}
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
	if len(t.placeholders) > 0 {
		t.check("${…}", "Tailrace does not resolve placeholders: put the values in, percent-encoded inside a URI, or use TAILRACE_MONGO_URI_FILE")
	}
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
	settings, err := config.Load(t.Environment())
	if err == nil {
		err = errors.Join(settings.Connector.Validate(), settings.ForCollections())
	}
	if err == nil && !t.hides(string(settings.Mongo.URI)) {
		err = settings.Mongo.Validate()
	}
	if bad, ok := errors.AsType[*setting.Error](err); ok && t.variable(bad.Variable).option != "" {
		t.refuse(t.variable(bad.Variable).option, "%v", bad)
	} else if err != nil {
		t.refuse("connector.class", "%v", err)
	}
}
