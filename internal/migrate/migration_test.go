package migrate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"tailrace/internal/change"
	"tailrace/internal/config"
)

// The least that each connector takes, as properties to which a test adds lines.
const (
	converted = "name=app\nkey.converter=StringConverter\nvalue.converter=JsonConverter\nvalue.converter.schemas.enable=false\n"
	dz        = converted + "connector.class=io.debezium.connector.mongodb.MongoDbConnector\nmongodb.connection.string=mongodb://db\ntopic.prefix=p\n"
	mk        = converted + "connector.class=com.mongodb.kafka.connect.MongoSourceConnector\nconnection.uri=mongodb://b:2,a:1\ndatabase=shop\n"
	copying   = mk + "startup.mode=copy_existing\nstartup.mode.copy.existing."
)

// plainly lets a test write backslashes as the connector gets them.
func plainly(properties string) string { return strings.ReplaceAll(properties, `\`, `\\`) }

// Lines of a test's properties that are not the connector's own.
const (
	release = "connector.plugin.version="
	worker  = "\n# worker\n"
)

func translateText(text string) (*Migration, error) {
	text, properties, hasWorker := strings.Cut(text, worker)
	options, err := Read(strings.NewReader(text), "")
	deployment := Deployment{Name: "unnamed"}
	if err == nil && hasWorker {
		deployment.Worker, err = ReadWorker(strings.NewReader(properties), "")
	}
	if err != nil {
		return nil, err
	}
	return Translate(options, deployment)
}

func mustTranslate(t *testing.T, text string) *Migration {
	t.Helper()
	m, err := translateText(text)
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	return m
}

func loaded(t *testing.T, m *Migration) config.Config {
	t.Helper()
	settings, err := config.Load(m.Environment())
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

type expectation struct {
	options string
	want    []string // NAME=value, NAME= for none, ?option for a check, or !option for one that the connector ignores
}

var translations = []expectation{
	{dz, []string{"NAME=app", "WATCH=*.*", "SNAPSHOT=initial", "FULL_DOCUMENT=lookup", "KEY_CONVERTER=string", "VALUE_CONVERTER=json", "TOPIC="}},
	{dz + "name=my app/1", []string{"NAME=my-app-1-aac66c27"}},
	{dz + "name=注文", []string{"NAME=266125dd"}},
	{dz + "name=\nkey.converter=", []string{"NAME=unnamed", "?name", "KEY_CONVERTER=json-schemas", "?key.converter"}},
	{dz + "mongodb.user=a@b\nmongodb.password=p w/+'\nmongodb.ssl.enabled=TRUE", []string{"MONGO_URI=mongodb://a%40b:p%20w%2F%2B%27@db/?authSource=admin&tls=true"}},
	{dz + "mongodb.connection.string=mongodb://x:y@a,b/d?authsource=d&w=1\nmongodb.user=u\nmongodb.password=${file:/s/db.properties:password}\nmongodb.authsource=e",
		[]string{"MONGO_URI=mongodb://x:y@a,b/d?w=1&authSource=e", "MONGO_USERNAME=u", "MONGO_PASSWORD=${file:/s/db.properties:password}", "?mongodb.password"}},
	{dz + "mongodb.connection.string=${secrets:kafka/db:uri}\nmongodb.user=u", []string{"MONGO_URI=${secrets:kafka/db:uri}", "MONGO_USERNAME=u", "?mongodb.connection.string"}},
	{dz + "collection.include.list=shop.orders, shop\\.users,", []string{"WATCH=shop.orders,shop.users", "?collection.include.list"}},
	{dz + "database.include.list=shop\ncollection.include.list=shop.order_.*,other.x", []string{"WATCH=shop.order_*"}},
	{dz + "database.exclude.list=test.*\ncollection.exclude.list=shop\\.(a|b)", []string{"WATCH=*.*", "EXCLUDE=test*.*,shop.a,shop.b"}},
	{dz + "capture.scope=database\ncapture.target=shop\ncollection.include.list=.*\\.users", []string{"WATCH=shop.*.users,shop.users"}},
	{dz + "filters.match.mode=literal\ncollection.include.list=shop.a.b,x.y\ndatabase.exclude.list=x", []string{"WATCH=shop.a.b", "EXCLUDE="}},
	{dz + "database.include.list=shop\nsnapshot.include.collection.list=shop.a", []string{"SNAPSHOT=never", "RULE_COPY1_MATCH=shop.a", "RULE_COPY1_SNAPSHOT=initial"}},
	{dz + "database.include.list=shop\nsnapshot.mode=initial_only\nsnapshot.include.collection.list=shop.a", []string{"WATCH=shop.a", "SNAPSHOT=only"}},
	{dz + "snapshot.mode=when_needed", []string{"SNAPSHOT=initial", "ON_HISTORY_LOST=snapshot"}},
	{dz + fmt.Sprint("snapshot.mode=no_data\ncapture.start.op.time=", 1700000000<<32+1), []string{"SNAPSHOT=never", "START_AT=2023-11-14T22:13:20Z"}},
	{dz + "capture.mode=change_streams_with_pre_image\nskipped.operations=u,t", []string{"FULL_DOCUMENT=off", "BEFORE=when-available", "SKIP_OPERATIONS=update,replace"}},
	{dz + "capture.mode.full.update.type=post_image", []string{"FULL_DOCUMENT=when-available"}},
	{dz + "topic.delimiter=_\nheartbeat.interval.ms=5000", []string{"TOPIC=p_{db}_{collection}", "HEARTBEAT_TOPIC=__debezium-heartbeat_p", "HEARTBEAT_INTERVAL=5000ms"}},
	{dz + "database.include.list=shop\nfield.exclude.list=*.*.a,shop.*.b.c,shop.users.d,x.y.z\nfield.renames=shop.users.e.f:g",
		[]string{"FIELDS_EXCLUDE=a", "RULE_HIDE1_FIELDS_EXCLUDE=b.c", "RULE_HIDE2_MATCH=shop.users", "RULE_HIDE3_MATCH=", "RULE_RENAME1_FIELDS_RENAME=e.f=g"}},
	{dz + `cursor.pipeline=[{"$match": {"fullDocument.n": 1}}]`, []string{`PIPELINE=[{"$match":{"fullDocument.n":1}}]`, "?cursor.pipeline"}},
	{dz + "exactly.once.support=required\ntopic.creation.default.partitions=6\ntopic.creation.default.replication.factor=-1\nproducer.override.sasl.mechanism=PLAIN",
		[]string{"DELIVERY=exactly-once", "TOPIC_PARTITIONS=6", "TOPIC_REPLICAS=", "?producer.override.sasl.mechanism"}},
	{dz + "collection.include.list=shop.log_.*", []string{"WATCH=shop.log_*", "?collection.include.list"}},
	{dz + "snapshot.mode=always", []string{"SNAPSHOT=initial", "?snapshot.mode"}},
	{dz + "snapshot.mode=configuration_based\nsnapshot.mode.configuration.based.start.stream=true", []string{"SNAPSHOT=never"}},
	{dz + "database.include.list=shop\nsnapshot.collection.filter.overrides=shop.a, other.b\nsnapshot.collection.filter.overrides.shop.a={n: {$gt: 1}}\nsnapshot.collection.filter.overrides.other.b={}",
		[]string{"SNAPSHOT_FILTER=", "RULE_FILTER1_MATCH=shop.a", `RULE_FILTER1_SNAPSHOT_FILTER={"n":{"$gt":1}}`, "RULE_FILTER2_MATCH="}},
	{dz + "skip.messages.without.change=true\nerrors.tolerance=none", []string{"SKIP_UNCHANGED=", "DEAD_LETTER_TOPIC=", "COMPRESSION=none"}},
	{dz + "event.processing.failure.handling.mode=warn\nproducer.override.compression.type=zstd", []string{"DEAD_LETTER_TOPIC={name}.dead-letters", "COMPRESSION=zstd"}},
	{dz + "topic.creation.default.cleanup.policy=compact,delete\ntopic.creation.default.retention.ms=5", []string{"TOPIC_CONFIG=cleanup.policy=compact,delete,retention.ms=5"}},
	{dz + "mongodb.connection.string=${MONGO_URI}", []string{"MONGO_URI=${env:MONGO_URI}"}},

	{mk + "errors.tolerance=ALL\nerrors.deadletterqueue.topic.name=theirs", []string{"DEAD_LETTER_TOPIC={name}.dead-letters", "?errors.tolerance"}},
	{copying + "pipeline=[{$match: {a: 1}}, {$match: {b: 'x'}}]", []string{`SNAPSHOT_FILTER={"$and":[{"a":1},{"b":"x"}]}`}},
	{mk + "publish.full.document.only=true\npipeline=[{$project: {ns: 1, fullDocument: 1}}]", []string{"MONGO_KAFKA_TOKEN_KEY=true"}},
	{mk + "publish.full.document.only=true\npipeline=[{$project: {ns: 1, documentKey: 1, fullDocument: 1}}]", []string{"MONGO_KAFKA_TOKEN_KEY="}},
	{mk + "connection.uri=mongodb://db:1?tls=true&tlsCAFile=/nowhere.pem", []string{"MONGO_URI=mongodb://db:1/?tls=true&tlsCAFile=/nowhere.pem"}},
	{copying + "pipeline=[]", []string{"SNAPSHOT=initial", "SNAPSHOT_FILTER="}},
	{mk, []string{"WATCH=shop.*", "SNAPSHOT=never", "FULL_DOCUMENT=", "SKIP_OPERATIONS="}},
	{mk + "database=${env:DB}\ncollection=a\ntopic.prefix=${env:STAGE}", []string{"WATCH=${env:DB}.a", "TOPIC=${env:STAGE}.{db}.{collection}"}},
	{mk + "publish.full.document.only=true\nchange.stream.full.document=required\nchange.stream.full.document.before.change=whenAvailable",
		[]string{"MONGO_KAFKA_PUBLISH=document", "FULL_DOCUMENT=lookup", "BEFORE=when-available"}},
	{mk + "startup.mode=timestamp\nstartup.mode.timestamp.start.at.operation.time={\"$timestamp\":{\"t\":1700000000,\"i\":0}}", []string{"START_AT=2023-11-14T22:13:20Z"}},
	{mk + "copy.existing=true", []string{"SNAPSHOT=initial"}},
	{mk + "copy.existing=true\nstartup.mode=latest", []string{"SNAPSHOT=never"}},
	{copying + `namespace.regex=^shop\.(a|b.*)$`, []string{"SNAPSHOT=never", "RULE_COPY1_MATCH=shop.a,shop.b*", "RULE_COPY1_SNAPSHOT=initial"}},
	{copying + `namespace.regex=shop.a`, []string{"RULE_COPY1_MATCH=shop.*shop.a*,shop.a*", "?startup.mode.copy.existing.namespace.regex"}},
	{copying + "namespace.regex=shop.(a|b)\npipeline=[{$match: {'ns.coll': {$regex: /^(a|b)$/}}}]", []string{"WATCH=shop.a,shop.b", "SNAPSHOT=initial", "SKIP_OPERATIONS="}},
	{mk + `pipeline=[{"$match": {"operationType": {"$in": ["insert", "rename"]}, "ns.coll": {"$nin": ["tmp"]}}}]`, []string{"WATCH=shop.*", "EXCLUDE=shop.tmp", "SKIP_OPERATIONS=drop"}},
	{mk + "database=\npipeline=[{$match: {$or: [{ns: {db: 'a', coll: 'b'}}, {'ns.db': 'c', 'fullDocument.n': {$gt: 1}}]}}]",
		[]string{"WATCH=a.b,c.*", "RULE_DDL1_MATCH=c.*", "RULE_DDL1_SKIP_OPERATIONS=drop,rename"}},
	{mk + `pipeline=[{"$match": {"fullDocument.hidden": {"$ne": true}, "ns.coll": {"$regex": "^a\d+$"}}}]`, []string{"WATCH=shop.*", "SKIP_OPERATIONS=", "?pipeline"}},
	{mk + `pipeline=[{$match: {"fullDocument.a": {$in: [ObjectId("596e275826f08b2730779e1f"), 'it\'s "x": /y/', NumberLong(3),]}}}]`,
		[]string{`PIPELINE=[{"$match":{"fullDocument.a":{"$in":[{"$oid":"596e275826f08b2730779e1f"},"it's \"x\": /y/",{"$numberLong":"3"}]}}}]`}},
}

func TestEachOptionBecomesItsSetting(t *testing.T) { expectSettings(t, translations) }

func expectSettings(t *testing.T, all []expectation) {
	t.Helper()
	for _, c := range all {
		m := mustTranslate(t, plainly(c.options))
		for _, want := range c.want {
			name, value, _ := strings.Cut(want, "=")
			got := m.variable(name).Value
			if got != value || want[0] == '?' && !names(m.Checks, want[1:]) || want[0] == '!' && !names(m.Ignored, want[1:]) {
				t.Errorf("%s\nwant %s, got %q, the checks %v and the ignored %v", strings.TrimPrefix(c.options, converted), want, got, m.Checks, m.Ignored)
			}
		}
	}
}

func names(remarks []Remark, option string) bool {
	return slices.ContainsFunc(remarks, func(r Remark) bool { return r.Option == option })
}

func TestUnreproducedOptionIsRefused(t *testing.T) {
	expectRefusals(t, []string{
		dz + "connector.class=com.mongodb.kafka.connect.MongoSinkConnector", dz + "mongodb.connection.string=", dz + "mongodb.connection.string=db:27017",
		dz + "topic.prefix=", dz + "topic.prefix=a b", dz + "transaction.metadata.factory=com.example.Factory",
		dz + "value.converter=com.example.Converter", dz + "value.converter=ByteArrayConverter", dz + "tombstones.on.delete=maybe",
		dz + "heartbeat.interval.ms=soon", dz + "cursor.oversize.handling.mode=skip", dz + "cursor.pipeline.order=user_only", dz + "capture.mode=${env:MODE}",
		dz + "producer.override.partitioner.class=x.RoundRobin",
		dz + `collection.include.list=shop\.a\d+`, dz + "collection.exclude.list=(?!shop).*",
		dz + "collection.include.list=${env:LIST}", dz + "filters.match.mode=literal\ncollection.include.list=shop.*",
		dz + "collection.include.list=shop.users\nfield.exclude.list=shop.Users.password", dz + "field.exclude.list=a.b._id", dz + "field.exclude.list=password",
		dz + "field.renames=*.*.a:b,shop.users.c:d", dz + "field.renames=a.b.c:d,a.b.d:e", dz + "key.converter=JsonConverter\ntopic.delimiter=_",
		mk + "output.format.key=bson", mk + "change.stream.show.expanded.events=true", mk + "output.json.formatter=my.Formatter",
		mk + "pipeline=[{$match: {a: 1}}]\ncollation={locale: 'en'}", mk + "pipeline=[{$group: {}}]", mk + "pipeline=[{}]", mk + "pipeline=[{$project: {fullDocument: 1}}]",
		mk + "pipeline=[{$set: {'ns.coll': 'a'}}]", mk + "pipeline=[{$unset: ['documentKey']}]", mk + "pipeline=[{$replaceWith: '$fullDocument'}]", mk + "pipeline=[{",
		copying + "pipeline=[{$set: {a: 1}}]", copying + `namespace.regex=a\d+$`, mk + "database=${env:DB}\ntopic.namespace.map={'shop.a': 'x'}",
		mk + "startup.mode=timestamp\nstartup.mode.timestamp.start.at.operation.time=0", mk + `topic.namespace.map={"/shop\\.a.*": "x", "/shop\\..*bb": "y"}`,
	})
}

// expectRefusals takes options whose last line is at fault.
func expectRefusals(t *testing.T, all []string) {
	t.Helper()
	for _, options := range all {
		option, _, _ := strings.Cut(options[strings.LastIndex(options, "\n")+1:], "=")
		_, err := translateText(plainly(options))
		if refusal, _ := errors.AsType[Refusal](err); !names(refusal, option) {
			t.Errorf("%s\nis not refused by the name %s: %v", strings.TrimPrefix(options, converted), option, err)
		}
	}
}

func TestEveryOptionIsReportedWithoutItsSecret(t *testing.T) {
	const secret = "hunter2"
	m := mustTranslate(t, dz+"max.batch.size=1\ntasks.max=1\ntransforms.unused.type=x\nmy.token="+secret+"\nmongodb.ssl.truststore.password="+secret+"\nproducer.override.sasl.jaas.config="+secret)
	if remarks := slices.Concat(m.Obsolete, m.Checks, m.Ignored); len(remarks) != 8 || !names(m.Checks, "java.version") || len(m.Obsolete) != 3 || strings.Contains(fmt.Sprint(remarks, m.Variables), secret) {
		t.Errorf("the remarks are %v", remarks)
	}
	if _, err := translateText(dz + "mongodb.connection.string=mongodb://u:" + secret + "%@db"); err == nil || strings.Contains(err.Error(), secret) {
		t.Errorf("a bad URI gives %v", err)
	}
}

func TestTopicMapKeepsItsOrder(t *testing.T) {
	settings := loaded(t, mustTranslate(t, plainly(mk+"database=\ntopic.prefix=p\ntopic.suffix=s\ntopic.separator=-\ntopic.namespace.map="+
		`{"*": "rest", "/a\\.x.*": "never", "/b\\.xx.*": "{coll}{sep}{db}", "/b\\.x.*": "r{sep_coll}", "a": "db", "a.x": "one", "c.d": ""}`))).Connector
	for name, want := range map[string]string{"a.x": "p-one-s", "a.xy": "p-db-xy-s", "b.xxy": "p-xxy-b-s", "b.xy": "p-r-xy-s", "c.d": "p-rest-s"} {
		namespace, _ := change.ParseNamespace(name)
		profile := settings.For(namespace)
		if got, _ := profile.Format.Topic(profile.Topic, "app", namespace); got != want {
			t.Errorf("%s goes to %s, not %s", name, got, want)
		}
	}
}

func TestShellExpandsNoValue(t *testing.T) {
	const value = `it's $HOME "a" \n ` + "`b` ${file:/a:b} '' !"
	got, err := exec.Command("sh", "-c", Variable{Name: "X", Value: value}.String()+`; printf %s "$TAILRACE_X"`).Output()
	if err != nil || string(got) != value {
		t.Errorf("the shell reads %s, %v", got, err)
	}
}

func TestEveryOptionIsDocumented(t *testing.T) {
	expectDocumented(t, "migrating.md", connectTable, debeziumTable, mongoKafkaTable, cloudTable)
}

func expectDocumented(t *testing.T, page string, tables ...table) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range tables {
		all := ""
		for _, row := range table.same {
			all += " " + row.option
		}
		for _, row := range table.fixed {
			all += " " + row.options
		}
		for _, row := range slices.Concat(table.checked, table.obsolete) {
			all += " " + row.options
		}
		for option := range strings.FieldsSeq(all) {
			if !strings.Contains(string(manual), "`"+option+"`") {
				t.Errorf("docs/%s lacks %s", page, option)
			}
		}
	}
}

func FuzzTranslate(f *testing.F) {
	for _, c := range slices.Concat(translations, transformTranslations, deployments, releaseTranslations, cloudTranslations) {
		f.Add(plainly(c.options))
	}
	for _, sample := range samples(f) {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := translateText(text)
		if err != nil {
			return
		}
		for _, v := range m.Variables {
			if strings.ContainsAny(v.String(), "\n\x00") {
				t.Fatalf("%s is not one line", v)
			}
		}
		if !strings.Contains(strings.Join(m.Environment(), ""), "${") {
			if err := loaded(t, m).Connector.CheckWatch(); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestPrintedAddressNeverClashesWithTheEnvironments(t *testing.T) {
	const hidden = "mongodb.user=app\nmongodb.password=${file:/secrets:password}\n"
	for _, c := range []struct {
		options, entry string
		printed        bool
	}{
		{hidden, "TAILRACE_MONGO_URI_FILE=/run/uri", false},
		{hidden, "TAILRACE_MONGO_URI=mongodb://app:s3cret@db", false},
		{hidden, "TAILRACE_MONGO_URI= ", true},
		{"", "TAILRACE_MONGO_URI=mongodb://tunnel", true},
	} {
		variables := mustTranslate(t, dz+c.options).Printed([]string{c.entry})
		if slices.ContainsFunc(variables, func(v Variable) bool { return strings.HasPrefix(v.Name, "MONGO_") }) != c.printed {
			t.Errorf("under %s: %v", c.entry, variables)
		}
	}
}

func TestExclusionThatDependsOnLetterCaseIsReported(t *testing.T) {
	if checks := fmt.Sprint(mustTranslate(t, dz+"field.exclude.list=shop.Users.password\n").Checks); !strings.Contains(checks, "field.exclude.list: Debezium ignores letter case") {
		t.Error(checks)
	}
}
