package format

import (
	"slices"

	"tailrace/internal/change"
)

// addPositions ends each record's headers with its event's position.
func addPositions(records []Record, event *change.Event) {
	for i := range records {
		records[i].Headers = append(slices.Clip(records[i].Headers), Header{HeaderPosition, event.Position})
	}
}
