package migrate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var releaseTranslations = []expectation{
	{dz, []string{"?" + versionFlag, "DEBEZIUM_HEADERS="}},
	{dz + release + "3.1.3.Final\nextended.headers.enabled=true", []string{"DEBEZIUM_HEADERS=false", "!extended.headers.enabled"}},
	{dz + release + "2.3\ncapture.scope=database\ncapture.target=shop", []string{"WATCH=*.*", "!capture.scope"}},
	{dz + release + "3.6\njson.serialization.mode=relaxed", []string{"!json.serialization.mode"}},
	{mk + release + "1.10.1", []string{"MONGO_KAFKA_TOKEN_KEY=true"}},
	{mk + release + "[1.10,)", []string{"MONGO_KAFKA_TOKEN_KEY=", "?" + versionFlag}},
	{dz + "mongodb.name=old\ndatabase.whitelist=shop\nheartbeat.interval.ms=1\nheartbeat.topics.prefix=beats",
		[]string{"DEBEZIUM_PREFIX=p", "WATCH=*.*", "HEARTBEAT_TOPIC=", "!mongodb.name", "!database.whitelist", "!heartbeat.topics.prefix"}},
}

func TestOptionsAreReadAsTheirReleaseReadsThem(t *testing.T) {
	expectSettings(t, releaseTranslations)
	expectRefusals(t, []string{dz + "json.serialization.mode=relaxed", dz + release + "4.0\nbrand.new.option=1", dz + "mongodb.connection.string=\nmongodb.hosts=rs/db:27017"})
}

func TestEarlyDebeziumIsToldEachPresentName(t *testing.T) {
	_, err := translateText("connector.class=MongoDbConnector\nmongodb.hosts=rs/db\nmongodb.name=p\ncollection.whitelist=a.b")
	for _, want := range []string{"mongodb.hosts: its present name is mongodb.connection.string", "mongodb.name: its present name is topic.prefix", "is collection.include.list"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v lacks %s", err, want)
		}
	}
}

func TestUnwrapsFormerOptionsCountOnlyWhereTheirReleaseObeysThem(t *testing.T) {
	const mode, keep, present = "transforms.t.delete.handling.mode=", "transforms.t.drop.tombstones=false\n", "transforms.t.delete.tombstone.handling.mode="
	for options, want := range map[string]string{
		keep + mode + "rewrite":                                                  "",
		release + "3.2\n" + keep + mode + "rewrite":                              "",
		release + "3.1":                                                          "drop",
		release + "3.1\n" + keep:                                                 "tombstone",
		release + "3.1\ntombstones.on.delete=False\n" + keep:                     "drop",
		release + "3.1\n" + mode + "none":                                        "tombstone",
		release + "3.1\n" + mode + "rewrite":                                     "rewrite",
		release + "3.1\n" + keep + mode + "REWRITE":                              "rewrite-with-tombstone",
		release + "2.5\n" + keep + mode + "rewrite\n" + present + "tombstone":    "tombstone",
		release + "2.4\n" + mode + "rewrite\n" + present + "delete-to-tombstone": "rewrite",
	} {
		got := mustTranslate(t, unwrapped+options).Environment()
		same := mustTranslate(t, unwrapped+options[:strings.Index(options+"transforms", "transforms")]+"\n"+release+"3.6\n"+present+want).Environment()
		ofDeletes := func(all []string) string {
			return fmt.Sprint(slices.DeleteFunc(all, func(entry string) bool { return strings.Contains(entry, "_HEADERS=") }))
		}
		if ofDeletes(got) != ofDeletes(same) {
			t.Errorf("%s\ngives %v, not %v", options, got, same)
		}
	}
}
