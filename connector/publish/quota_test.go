package publish_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/simulation"
)

func TestThrottledWorkerWaitsStaysReadyAndStopsCleanly(t *testing.T) {
	for _, delivery := range []string{"at-least-once", "exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := simulation.New(t, 1)
				published := func() int { return len(slices.Concat(s.Records("db.open")...)) }
				s.Write(simulation.Write{Collection: "open", Op: change.Replace})
				s.Start("WATCH=db.open", "SNAPSHOT=never", "DELIVERY="+delivery)
				s.Settle()
				s.Throttle(time.Minute) // longer than a stream or a broker may be silent
				for second := range int32(55) {
					s.Write(simulation.Write{Collection: "open", ID: second, Op: change.Replace})
					time.Sleep(time.Second)
					status := s.Status()
					if worker := status.Workers[0]; len(status.NotReady) > 0 || time.Since(worker.Committed) > 2*time.Second || second > 1 && !worker.Throttled {
						t.Fatalf("after %d s: %+v", second, status)
					}
				}
				if published() != 1 {
					t.Fatalf("%d records were published while the broker asked for a wait", published())
				}
				s.Stop()
				if published() == 1 || !s.State().Workers["db.open"].Stopped {
					t.Fatalf("it stopped with %d records and %+v", published(), s.State().Workers)
				}
				s.Throttle(0)
				s.Start("WATCH=db.open", "DELIVERY="+delivery, "SNAPSHOT=never")
				s.Settle()
				if published() != 55 {
					t.Fatalf("%d records for 55 writes", published())
				}
			})
		})
	}
}
