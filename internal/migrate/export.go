package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

// Export returns the body of PATCH /connectors/NAME/offsets that has the
// connector go on where a stopped bridge left, and what it may then repeat.
func (m *Migration) Export(settings config.Config, state checkpoint.State) (body []byte, caveat string, err error) {
	for _, namespace := range slices.SortedFunc(maps.Keys(state.Collections), change.Namespace.Compare) {
		if record := state.Collections[namespace]; record.Worker != "" && record.Copy != nil {
			return nil, "", fmt.Errorf("the snapshot of %s is unfinished, and the connector cannot take it up: run the bridge until it is done", namespace)
		}
	}
	oldest, newest := span(state)
	if oldest == "" {
		return nil, "", errors.New("no checkpoint is stored under the name " + settings.Connector.Name)
	}
	partition, err := m.partition(settings)
	if err != nil {
		return nil, "", err
	}
	if oldest != newest {
		caveat = fmt.Sprintf("The connector has one position and gets the oldest, so it may repeat events from %s to %s.",
			oldest.Clock().Format(time.RFC3339), newest.Clock().Format(time.RFC3339))
	}
	var hidden []change.Op
	for _, profile := range settings.Connector.Profiles {
		hidden = append(hidden, profile.Format.Skip...)
	}
	type entry struct {
		Partition map[string]string `json:"partition"`
		Offset    json.RawMessage   `json:"offset"`
	}
	body, err = json.Marshal(map[string][]entry{"offsets": {{partition, m.peer.offsets.write(resumable(oldest, hidden))}}})
	return body, caveat, err
}

// span returns the oldest and the newest position of what is watched.
func span(state checkpoint.State) (oldest, newest change.Position) {
	var positions []change.Position
	for _, worker := range state.Workers {
		positions = append(positions, worker.Position)
	}
	for _, record := range state.Collections {
		if record.Worker != "" && record.Position != "" {
			positions = append(positions, record.Position)
		}
	}
	if len(positions) == 0 {
		return "", ""
	}
	return slices.Min(positions), slices.Max(positions)
}

// resumable returns a token after which a connector can resume with no gap.
//
// The server refuses the token of an event that the connector's stream lacks,
// as it does DDL and skipped operations. A high-water mark names only a time
// and suits any stream, but repeats the events of that time. So the token of a
// document's event is kept, and all else becomes a mark.
func resumable(position change.Position, hidden []change.Op) change.Position {
	// After the time: version 1, which every server reads, the kind 0, index 0 and no invalidation.
	const highWaterMark = "2B0229296E04"
	if position.IsToken() && strings.HasSuffix(string(position), "04") && onVisibleDocument(string(position), hidden) {
		return position
	}
	settled := position.Settled()
	next := uint64(settled.T)<<32 + uint64(settled.I) + 1
	return change.At(bson.Timestamp{T: uint32(next >> 32), I: uint32(next)}) + highWaterMark
}

func onVisibleDocument(token string, hidden []change.Op) bool {
	_, operation, says := strings.Cut(token, fmt.Sprintf("%X", "operationType\x00<"))
	if !says { // version 1 has only the key, and only for a document
		skipsDocuments := slices.ContainsFunc(hidden, change.Op.OnDocument)
		return strings.Contains(token, fmt.Sprintf("%X", "_id\x00")) && !skipsDocuments
	}
	return slices.ContainsFunc([]change.Op{change.Insert, change.Update, change.Replace, change.Delete}, func(op change.Op) bool {
		return strings.HasPrefix(operation, fmt.Sprintf("%X00", string(op))) && !slices.Contains(hidden, op)
	})
}
