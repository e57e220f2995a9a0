package monitor

import (
	"testing"
	"testing/synctest"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

func TestOplogIsSuggestedOnlyWhenTheChangeStreamHoldsAWorkerBack(t *testing.T) {
	for name, c := range map[string]struct {
		full        bool
		lag, waited time.Duration
		suggested   bool
	}{
		"the loop waits for the stream": {true, time.Minute, time.Millisecond, true},
		"the stream waits for the loop": {true, time.Minute, 40 * time.Millisecond, false},
		"the worker keeps up":           {true, time.Second, 0, false},
		"the collection is quiet":       {false, time.Minute, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var catchUp CatchUp
			for range 100 {
				time.Sleep(30 * time.Millisecond)
				batch := source.Batch{Full: c.full, Read: time.Now(), Position: change.At(bson.Timestamp{T: uint32(time.Now().Add(-c.lag).Unix())})}
				time.Sleep(c.waited)
				catchUp.Taken(batch)
			}
			if got := catchUp.Status().Suggested; got != c.suggested {
				t.Errorf("when %s, it is suggested: %t", name, got)
			}
			if time.Sleep(suggestedFor); catchUp.Status().Suggested {
				t.Errorf("when %s, it is suggested for ever", name)
			}
		})
	}
}
