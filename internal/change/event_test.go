package change

import (
	"bytes"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"
)

const (
	collectionUUID = "0123456789ABCDEF0123456789ABCDEF"
	token          = "826B39CFF3000000022B042C0100296E5A1004" + collectionUUID + "463C6F7065726174696F6E54797065003C696E7365727400000004"
)

func update(t testing.TB) bsoncore.Document {
	var raw bson.Raw
	text := `{"_id":{"_data":"` + token + `"},"operationType":"update","ns":{"db":"shop","coll":"orders"},"documentKey":{"_id":1},"updateDescription":{}}`
	if err := bson.UnmarshalExtJSON([]byte(text), false, &raw); err != nil {
		t.Fatal(err)
	}
	return bsoncore.Document(raw)
}

func TestParsingAnEventAllocatesNothing(t *testing.T) {
	raw := update(t)
	var event Event
	allocations := testing.AllocsPerRun(10, func() {
		if event.Parse(raw) != nil || event.Sharded() || event.Time() != (bson.Timestamp{T: 0x6B39CFF3, I: 2}) {
			t.Fatalf("parsed %+v", event)
		}
	})
	if allocations > 0 || event.Op != Update || event.Namespace().String() != "shop.orders" || event.ID().Int32() != 1 {
		t.Errorf("%v allocations for %+v", allocations, event)
	}
}

func TestALookedUpDocumentTakesTheServersPlace(t *testing.T) {
	document := bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).Build()
	spliced := AppendWithDocument(nil, AppendWithDocument(nil, update(t), nil), document)
	var event Event
	if err := event.Parse(spliced); err != nil || !bytes.Equal(event.Document, document) {
		t.Fatalf("parsed %+v, %v", event, err)
	}
	if got := FieldNames(spliced); !slices.Equal(got, []string{"_id", "operationType", "fullDocument", "ns", "documentKey", "updateDescription"}) {
		t.Errorf("the fields are %q", got)
	}
}

func TestUUIDIsFoundAtAnyIndexInATransaction(t *testing.T) {
	for _, index := range []string{"29", "2B02", "2C5A10"} {
		if got := UUID([]byte("826B39CFF3000000022B042C0100" + index + "6E5A1004" + collectionUUID + "04")); string(got) != collectionUUID {
			t.Errorf("index %s: %q", index, got)
		}
	}
	if got := UUID([]byte("826B39CFF3000000022B0429296E1404")); got != nil {
		t.Errorf("an idle token has the UUID %q", got)
	}
}

func TestMadeUpPositionsEncloseTheTokensOfTheirTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		time := bson.Timestamp{T: rapid.Uint32Min(1).Draw(t, "seconds"), I: rapid.Uint32().Draw(t, "increment")}
		event := At(time) + Position(token[timeLength:])
		if rising := []Position{After(Previous(time)), At(time), event, After(time)}; !slices.IsSorted(rising) {
			t.Fatalf("out of order: %q", rising)
		}
		if After(time).Settled() != time || event.Settled() != Previous(time) || At(time).Settled() != Previous(time) {
			t.Fatal("a time is settled too early or too late")
		}
	})
}

func FuzzToken(f *testing.F) {
	f.Add([]byte(token))
	f.Fuzz(func(t *testing.T, text []byte) {
		if got := UUID(text); got != nil && (len(got) != len(collectionUUID) || !bytes.Contains(text, got)) {
			t.Fatalf("found %q", got)
		}
		position := Position(text)
		if old := position.Version1(); old.Time() != position.Time() || old.Version1() != old || old.Version2Prefix().Version2Prefix() != "" {
			t.Fatalf("version 1 is %q", old)
		}
	})
}
