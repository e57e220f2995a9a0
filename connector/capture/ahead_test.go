package capture_test

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"tailrace/connector"
	"tailrace/connector/preview"
	"tailrace/internal/simulation"
)

func TestSeveralCoresPublishWhatOneDoes(t *testing.T) {
	const batches, events = 3, 3000
	publish := func(cores int, setting string) (records []string) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		synctest.Test(t, func(t *testing.T) {
			s := simulation.New(t, 1)
			from := func(comment string) connector.Source { return backlog{s.Source()(comment), batches, events} }
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			err := preview.Run(ctx, simulation.Settings(t, "WATCH=db.orders", "SNAPSHOT=never", setting), from, slog.New(slog.DiscardHandler), func(r preview.Record) {
				records = append(records, string(r.Key)+string(r.Value))
				if len(records) == batches*events {
					stop()
				}
			})
			if err != nil {
				t.Fatal(err)
			}
		})
		return records
	}
	for _, setting := range []string{"FORMAT=event", "FORMAT=document", "ENCODING=canonical", "FIELDS_MASK=status"} {
		if one, several := publish(1, setting), publish(4, setting); len(one) != batches*events || !slices.Equal(one, several) {
			t.Errorf("%s: %d records on one core differ from %d on four", setting, len(one), len(several))
		}
	}
}
