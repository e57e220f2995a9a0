package format

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// eventFacts are the fields of a stream event that only envelopes read.
type eventFacts struct {
	seconds, increment    uint32 // of the cluster time
	wallTime, transaction bsoncore.Value
	session               bsoncore.Document
}

func (f *eventFacts) read(event *change.Event) {
	for name, value := range rawbson.Fields(event.Raw) {
		switch string(name) {
		case "clusterTime":
			f.seconds, f.increment, _ = value.TimestampOK()
		case "wallTime":
			f.wallTime = value
		case "txnNumber":
			f.transaction = value
		case "lsid":
			f.session = rawbson.Contents(value)
		}
	}
	if f.seconds == 0 { // a pipeline has removed it
		at := event.Time()
		f.seconds = at.T
		f.increment = at.I
	}
}

// time is the wall time or, on MongoDB 5.0, which has none, the cluster time.
func (f *eventFacts) time() time.Time {
	if millis, ok := f.wallTime.DateTimeOK(); ok {
		return time.UnixMilli(millis)
	}
	return time.Unix(int64(f.seconds), 0)
}
