package migrate

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Version is a connector's release. Its patch number changes no option.
type Version struct{ Major, Minor int }

var versionText = regexp.MustCompile(`^[vr]?(\d{1,4})\.(\d{1,4})(?:[.-][\w.-]+)?$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Version) UnmarshalText(text []byte) error {
	parts := versionText.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if parts == nil {
		return fmt.Errorf("%q is not a release such as 3.1 or 2.7.4.Final", text)
	}
	v.Major, _ = strconv.Atoi(parts[1])
	v.Minor, _ = strconv.Atoi(parts[2])
	return nil
}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

func (v Version) before(major, minor int) bool {
	return cmp.Or(v.Major-major, v.Minor-minor) < 0
}

func (v Version) precedes(other Version) bool { return v.before(other.Major, other.Minor) }

// releases is what is known of a connector's history.
type releases struct {
	product  string
	oldest   Version // that is translated
	imitated Version // whose records Tailrace writes
	newest   Version // whose options are all known
	added    []addition
}

// addition is options that change records, and that earlier releases ignore.
type addition struct {
	in      Version
	options string
	before  string // the value that earlier releases behave as, where that is not the default
}

var debeziumReleases = releases{"Debezium", Version{2, 0}, Version{3, 6}, Version{3, 7}, []addition{
	{Version{2, 2}, "cursor.pipeline field.name.adjustment.mode", ""},
	{Version{2, 3}, "cursor.pipeline.order", ""},
	{Version{2, 4}, "capture.scope capture.target filters.match.mode cursor.oversize.handling.mode", ""},
	{Version{2, 5}, "capture.mode.full.update.type", ""},
	{Version{3, 2}, "extended.headers.enabled", "false"},
	{Version{3, 3}, "capture.start.op.time", ""},
	{Version{3, 6}, "topic.heartbeat.name", ""},
	{Version{3, 7}, "json.serialization.mode", ""},
}}

var mongoKafkaReleases = releases{"MongoDB's connector", Version{1, 7}, Version{3, 0}, Version{3, 0}, []addition{
	{Version{1, 9}, "startup.mode startup.mode.copy.existing.pipeline startup.mode.copy.existing.namespace.regex " +
		"change.stream.full.document.before.change publish.full.document.only.tombstone.on.delete", ""},
	{Version{1, 11}, "change.stream.document.key.as.key", "false"},
}}

const versionFlag = "--connector-version"

// settleVersion finds the connector's release, and leaves the options as that release reads them.
func (t *translation) settleVersion(given Version) {
	known := t.peer.releases
	if given == (Version{}) {
		_ = given.UnmarshalText([]byte(t.options["connector.plugin.version"])) // which may be a range
	}
	t.version = cmp.Or(given, known.imitated)
	t.versionAssumed = given == Version{}
	switch {
	case t.versionAssumed:
		t.check(versionFlag, "%s is taken to be %s; give the release that runs, since earlier ones have other defaults", known.product, t.version)
		return
	case t.version.precedes(known.oldest):
		t.refuse(versionFlag, "%s before %s writes other records: upgrade it first", known.product, known.oldest)
	case t.version != known.imitated:
		t.check(versionFlag, "the options are read as %s %s reads them, and the records are those of %s; --check shows whether they differ",
			known.product, t.version, known.imitated)
	}
	for _, row := range known.added {
		for option := range strings.FieldsSeq(row.options) {
			if t.version.precedes(row.in) {
				t.ignore(option, "it came with release "+row.in.String())
				t.assume(option, row.before)
			}
		}
	}
}
