package source

import (
	"bytes"
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

func eventWithToken(token string) *bsoncore.DocumentBuilder {
	return bsoncore.NewDocumentBuilder().AppendDocument("_id", bsoncore.NewDocumentBuilder().AppendString("_data", token).Build())
}

// split returns an event of so many fields, and the parts in which the server would send it.
func split(number, fields int) (whole bsoncore.Document, parts []bsoncore.Document) {
	stem := fmt.Sprintf("82%016X2B042C0100296E00", number+1)
	event := eventWithToken(stem + "04")
	for i := range fields {
		index := "29"
		if i > 0 {
			index = fmt.Sprintf("2B%02X", 2*i)
		}
		place := bsoncore.NewDocumentBuilder().AppendInt32("fragment", int32(i+1)).AppendInt32("of", int32(fields)).Build()
		event.AppendInt32(fmt.Sprint("field", i), int32(i))
		parts = append(parts, eventWithToken(stem+index+"04").AppendDocument("splitEvent", place).AppendInt32(fmt.Sprint("field", i), int32(i)).Build())
	}
	if whole = event.Build(); fields == 1 {
		return whole, []bsoncore.Document{whole}
	}
	return whole, parts
}

func TestRepliesCutAnywhereGiveWholeEventsAndNoPositionInsideOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want, sent, got []bsoncore.Document
		for number, fields := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 8).Draw(t, "fields") {
			whole, parts := split(number, fields)
			want, sent = append(want, whole), append(sent, parts...)
		}
		s := &stream{Reader: Reader{Client: &mongodb.Client{}}, opening: opening{from: "820000000000000000", split: true}}
		var parts fragments
		for len(sent) > 0 {
			size := rapid.IntRange(1, len(sent)).Draw(t, "reply")
			batch, err := s.batch(t.Context(), sent[:size], tokenOf(sent[size-1]), &parts)
			if err != nil {
				t.Fatal(err)
			}
			got, sent = append(got, batch.Events...), sent[size:]
			if len(got) > 0 && batch.Position != tokenOf(got[len(got)-1]) || len(got) < len(want) && batch.Position >= tokenOf(want[len(got)]) {
				t.Fatalf("after %d events the position is %s", len(got), batch.Position)
			}
		}
		for i := range want {
			if len(got) != len(want) || !bytes.Equal(got[i], want[i]) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

func TestAMissingPartIsAnError(t *testing.T) {
	_, parts := split(0, 3)
	next, _ := split(1, 1)
	for _, second := range []bsoncore.Document{parts[2], next} {
		var joining fragments
		_, _ = joining.add(parts[0])
		if whole, err := joining.add(second); err == nil {
			t.Errorf("joined %v", whole)
		}
	}
}

func TestEventsAlreadyHandedOnAreDroppedAndTheirTimeStaysOpen(t *testing.T) {
	first, second := eventWithToken("8200000005000000012B042C0100296E04").Build(), eventWithToken("8200000005000000012B042C01002B026E04").Build()
	s := &stream{Reader: Reader{Client: &mongodb.Client{}}, opening: opening{from: tokenOf(first), size: 2}}
	batch, _ := s.batch(t.Context(), []bsoncore.Document{first, second}, tokenOf(second), nil)
	if time := tokenOf(first).Time(); len(batch.Events) != 1 || batch.Settled != change.Previous(time) {
		t.Errorf("in a transaction the batch is %+v", batch)
	}
	if batch, _ = s.batch(t.Context(), nil, tokenOf(second), nil); batch.Settled != tokenOf(first).Time() {
		t.Errorf("after it the batch is %+v", batch)
	}
}
