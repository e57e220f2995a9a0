package preview_test

import (
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"tailrace/connector/preview"
	"tailrace/internal/simulation"
)

func TestPreviewShowsMaskedRowsAndNoAuditRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation.New(t, 1)
		s.Write(simulation.Write{Collection: "users", ID: 1})
		var shown []string
		settings := simulation.Settings(t, "WATCH=db.users", "SNAPSHOT=only", "FORMAT=document", "FIELDS_EXCLUDE=email,padding,v,tenant,number")
		err := preview.Run(t.Context(), settings, s.Source(), slog.New(slog.DiscardHandler), func(record preview.Record) {
			shown = append(shown, record.Topic+" "+string(record.Value))
		})
		if want := []string{`db.users {"_id":1}`}; err != nil || !slices.Equal(shown, want) {
			t.Errorf("shown: %q, %v; want %q", shown, err, want)
		}
	})
}
