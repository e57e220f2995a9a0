package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

const idle change.Position = "826553F100000000052B0429296E1404"

func eventToken(op string) change.Position {
	return idle[:18] + change.Position(fmt.Sprintf("2B042C0100296E5A1004%032X46%X04", 7, "<operationType\x00<"+op+"\x00"))
}

// findAmong looks for a connector's offset among keys and values.
func findAmong(m *Migration, records ...string) (offset, error) {
	var all []storedOffset
	for record := range slices.Chunk(records, 2) {
		if stored, ok := parseOffset([]byte(record[0]), []byte(record[1])); ok {
			all = append(all, stored)
		}
	}
	settings, err := m.Settings([]string{"PASSWORD=secret"})
	if err != nil {
		return offset{}, err
	}
	partition, err := m.partition(settings)
	if err != nil {
		return offset{}, err
	}
	return m.find(all, partition)
}

func TestEachKindOfOffsetGivesItsPosition(t *testing.T) {
	const key, shard = `["app",{"server_id":"p"}]`, `["app",{"rs":"%s","server_id":"p"}]`
	hex, token := `{"sec":-1,"ord":-1,"resume_token":"`+string(idle)+`"}`, string(mongoKafkaLayout{}.write(idle))
	for _, c := range []struct {
		options string
		records []string
		want    string // the position, or part of the error
	}{
		{dz, []string{"junk", "junk", `["app",{"n":1}]`, "{}", key, hex}, string(idle)},
		{dz, []string{key, string(debeziumLayout{}.write(idle))}, string(idle)},
		{dz, []string{key, `{"sec":1700000000,"ord":3}`}, "826553F10000000003"},
		{dz, []string{fmt.Sprintf(shard, "a"), hex, fmt.Sprintf(shard, "b"), `{"sec":1,"ord":1}`}, "820000000100000001"},
		{dz, []string{fmt.Sprintf(shard, "a"), `{"sec":1,"ord":1}`, key, hex}, string(idle)},
		{dz, []string{key, `{"sec":-1,"ord":-1}`}, "neither a resume token nor a time"},
		{dz, []string{key, `{"resume_token":"AAAA"}`}, "not a resume token"},
		{dz, []string{`["old",{"server_id":"p"}]`, hex}, `alike: "old"`},
		{mk, []string{`["app",{"ns":"mongodb://a:1,b:2/shop"}]`, token}, string(idle)},
		{mk, []string{`["app",{"ns":"mongodb://c/shop"}]`, token}, "there is no offset"},
		{mk + "connection.uri=mongodb+srv://u:${env:PASSWORD}@h/x?w=1\ncollection=a.b", []string{`["app",{"ns":"mongodb+srv://h/shop.a.b"}]`, token}, string(idle)},
		{mk + "offset.partition.name=second", []string{`["app",{"ns":"second"}]`, token}, string(idle)},
		{mk + "connection.uri=${vault:db:uri}", nil, "TAILRACE_MONGO_URI: ${vault:db:uri} cannot be resolved"},
	} {
		found, err := findAmong(mustTranslate(t, c.options), c.records...)
		if err == nil && string(found.position) != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %+v, %v, not %s", c.records, found, err, c.want)
		}
	}
}

func TestOnlyUnfinishedSnapshotsAreMadeAgain(t *testing.T) {
	settings := loaded(t, mustTranslate(t, dz+"database.include.list=shop\nsnapshot.include.collection.list=shop.a")).Connector
	existing := []change.Namespace{{Database: "shop", Collection: "a"}, {Database: "shop", Collection: "b"}, {Database: "other", Collection: "a"}}
	for stored, want := range map[offset]string{
		{}: "[]", {inSnapshot: true}: "[shop.a]", {incremental: "rs0.shop.b,rs0.other.a"}: "[shop.b]", {incremental: `[{"incremental_snapshot_collections_id":"shop.b"}]`}: "[shop.b]",
	} {
		if got := fmt.Sprint(slices.Collect(maps.Keys(stored.state(settings, existing).Collections))); got != want {
			t.Errorf("%+v asks for a snapshot of %s, not %s", stored, got, want)
		}
	}
}

func TestExportLeavesNoGapAndAUsableToken(t *testing.T) {
	m := mustTranslate(t, dz+"skipped.operations=d")
	sameTime, next := idle[:18]+"2B0229296E04", change.Position("826553F100000000062B0229296E04")
	for position, want := range map[change.Position]change.Position{
		eventToken("insert"): eventToken("insert"), eventToken("delete"): sameTime, eventToken("drop"): sameTime,
		idle: sameTime, change.At(idle.Time()): sameTime, change.After(idle.Time()): next,
	} {
		state := checkpoint.NewState()
		state.Workers["ahead"] = checkpoint.Worker{Position: change.At(bson.Timestamp{T: 1800000000})}
		state.Collections[change.Namespace{Database: "a", Collection: "parked"}] = checkpoint.Collection{Worker: "ahead", Position: position}
		state.Collections[change.Namespace{Database: "a", Collection: "unwatched"}] = checkpoint.Collection{Position: change.At(bson.Timestamp{T: 1})}
		body, caveat, err := m.Export(loaded(t, m), state)
		if string(body) != `{"offsets":[{"partition":{"server_id":"p"},"offset":`+string(debeziumLayout{}.write(want))+"}]}" || caveat == "" {
			t.Errorf("%s gives %s, %q, %v", position, body, caveat, err)
		}
		state.Collections[change.Namespace{Database: "a", Collection: "b"}] = checkpoint.Collection{Worker: "ahead", Copy: &checkpoint.Copy{}}
		if _, _, err := m.Export(loaded(t, m), state); err == nil {
			t.Error("an unfinished snapshot is exported")
		}
	}
}

func FuzzOffset(f *testing.F) {
	f.Add([]byte(debeziumLayout{}.write(idle)))
	f.Add([]byte(mongoKafkaLayout{}.write(eventToken("insert"))))
	f.Fuzz(func(t *testing.T, value []byte) {
		for _, spelling := range []layout{debeziumLayout{}, mongoKafkaLayout{}} {
			found, err := spelling.read(value)
			if err != nil || found.inSnapshot {
				continue
			}
			if again, err := spelling.read(spelling.write(found.position)); err != nil || again.position != found.position {
				t.Fatalf("%s comes back as %s, %v", found.position, again.position, err)
			}
		}
	})
}
