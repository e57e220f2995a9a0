package source

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

func TestUpgradeOfMongoDBDoesNotRepeatTheLastEvent(t *testing.T) {
	// One insert as 6.0.16 writes it without and with the split stage, and the update after it.
	const (
		collection = "2C0100296E5A1004DC107C1CFA044939A7B967D5B67EA971"
		insert1    = "826B3BD40E000000012B02" + collection + "461E5F6964002B020004"
		insert2    = "826B3BD40E000000012B04" + collection + "463C6F7065726174696F6E54797065003C696E736572740046646F63756D656E744B657900461E5F6964002B02000004"
		update2    = "826B3BD40E000000022B04" + collection + "463C6F7065726174696F6E54797065003C7570646174650046646F63756D656E744B657900461E5F6964002B02000004"
	)
	event := func(token change.Position) bsoncore.Document {
		return bsoncore.BuildDocument(nil, appendToken(nil, token))
	}
	s := stream{Reader: Reader{Client: &mongodb.Client{Server: mongodb.Server{Major: 7}}}, opening: opening{from: insert1}}
	batch, err := s.batch(t.Context(), []bsoncore.Document{event(insert2), event(update2)}, update2, new(fragments))
	if err != nil || len(batch.Events) != 1 || tokenOf(batch.Events[0]) != update2 || batch.Position != update2 {
		t.Errorf("got %v up to %s, %v", batch.Events, batch.Position, err)
	}
}

func TestTimeoutNeverOverflowsInALongOutage(t *testing.T) {
	timeout := firstTimeout
	for range 100 {
		if timeout = longer(timeout); timeout <= firstTimeout {
			t.Fatalf("the timeout is %s", timeout)
		}
	}
}
