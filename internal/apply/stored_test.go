package apply

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// storedSamples returns the documents of one collection of the database
// _tailrace, as the first release wrote them. They must never be edited.
func storedSamples(t *testing.T, collection string) (samples []bson.Raw) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "version1", collection+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var sample bson.Raw
		if err := bson.UnmarshalExtJSON(line, true, &sample); err != nil {
			t.Fatal(err)
		}
		samples = append(samples, sample)
	}
	if len(samples) == 0 {
		t.Fatalf("there is no sample of %s", collection)
	}
	return samples
}

// openWhole decodes a sample, and requires each of its fields to be written back as it was.
func openWhole[Stored any](t *testing.T, sample bson.Raw) (stored Stored) {
	t.Helper()
	if err := bson.Unmarshal(sample, &stored); err != nil {
		t.Fatal(err)
	}
	written, err := bson.Marshal(stored)
	if err != nil {
		t.Fatal(err)
	}
	fields, _ := sample.Elements()
	for _, field := range fields {
		if got := bson.Raw(written).Lookup(field.Key()); field.Key() != "_id" && !got.Equal(field.Value()) {
			t.Errorf("%s of %s becomes %s", field, sample.Lookup("_id"), got)
		}
	}
	return stored
}

func TestStateOfTheFirstReleaseOpensWhole(t *testing.T) {
	for _, sample := range storedSamples(t, "topics") {
		document := openWhole[topicDocument](t, sample)
		state, err := document.state("topic")
		if err != nil {
			t.Fatal(err)
		}
		written, err := json.Marshal(state)
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		if json.Unmarshal(written, &got) != nil || json.Unmarshal([]byte(document.State), &want) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("the state\n%s becomes\n%s", document.State, written)
		}
	}
	for _, sample := range storedSamples(t, "partitions") {
		openWhole[struct {
			Owner    partitionOwner `bson:",inline"`
			Progress progress       `bson:",inline"`
		}](t, sample)
	}
	for _, sample := range storedSamples(t, "targets") {
		openWhole[reservation](t, sample)
	}
	for _, sample := range storedSamples(t, "reports") {
		openWhole[Report](t, sample)
	}
}

func TestStateIsFoundUnderTheIDsOfTheFirstRelease(t *testing.T) {
	s := store{name: "tnbximbpob"}
	for collection, id := range map[string]string{
		"topics":     s.id("tnbximbpobdb.carts"),
		"partitions": s.partitionID("tnbximbpobdb.carts", 0),
		"targets":    s.id("tnbximbpobcopy.carts"),
		"reports":    s.id("tnbximbpobdb.carts"),
	} {
		if want := storedSamples(t, collection)[0].Lookup("_id").StringValue(); id != want {
			t.Errorf("%s: the id is %s, want %s", collection, id, want)
		}
	}
}

// Instances of two releases share topics only if they agree on all of this.
func TestGroupOfTheFirstReleaseIsJoined(t *testing.T) {
	settings := Settings{Existing: Keep}
	for _, err := range []error{
		settings.Topics.UnmarshalText([]byte("shop.orders,logs.*")),
		settings.Rename.UnmarshalText([]byte("logs.*=archive.*,shop.orders=copy.sales")),
		settings.Skip.UnmarshalText([]byte("shop.orders:0:12,logs.web:1:7")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	member := settings.member("shop")
	if member.Name != "shop:apply" || member.Plan != "b3d20fe023834c45" || len(member.Units) != 17 || !slices.Equal(member.Units[:2], []string{"shop.orders", "*0"}) {
		t.Errorf("the member is %+v", member)
	}
	if unit := settings.unitOf("logs.web"); unit != "*2" {
		t.Errorf("logs.web belongs to %s", unit)
	}
}
