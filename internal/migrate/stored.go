package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/broker"
)

// storedOffset is the latest record of one key in Connect's offsets topic.
type storedOffset struct {
	connector string
	partition map[string]string
	value     []byte
}

// Offsets are those of one connector or of many.
type Offsets []storedOffset

// ReadOffsets reads a reply to GET /connectors/NAME/offsets, which Confluent Cloud gives in the same layout.
func ReadOffsets(in io.Reader, connector string) (all Offsets, err error) {
	var reply struct {
		Offsets *[]struct {
			Partition map[string]string
			Offset    json.RawMessage
		}
	}
	if err := json.NewDecoder(io.LimitReader(withoutBOM(in), largestFile)).Decode(&reply); err != nil || reply.Offsets == nil {
		return nil, errors.New(`it is not {"offsets":[{"partition":{…},"offset":{…}}]}`)
	}
	for _, entry := range *reply.Offsets {
		if len(entry.Offset) > 0 && string(entry.Offset) != "null" {
			all = append(all, storedOffset{connector, entry.Partition, entry.Offset})
		}
	}
	return all, nil
}

// ScanOffsets reads Connect's offsets topic.
func ScanOffsets(ctx context.Context, kafka *broker.Client, topic string) (Offsets, error) {
	spans, err := kafka.Spans(ctx, topic)
	if err != nil {
		return nil, err
	}
	latest := map[string]storedOffset{}
	for partition, span := range spans {
		err := kafka.Scan(ctx, topic, partition, span.Start, span.End, func(record *broker.Record) error {
			if stored, ok := parseOffset(record.Key, record.Value); ok && stored.value == nil {
				delete(latest, stored.String())
			} else if ok {
				latest[stored.String()] = stored
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b storedOffset) int { return strings.Compare(a.String(), b.String()) }), nil
}

// parseOffset passes over a key of another shape, which is another kind of connector's.
func parseOffset(key, value []byte) (stored storedOffset, ok bool) {
	var pair []json.RawMessage
	ok = json.Unmarshal(key, &pair) == nil && len(pair) == 2 &&
		json.Unmarshal(pair[0], &stored.connector) == nil && json.Unmarshal(pair[1], &stored.partition) == nil
	if len(value) > 0 && string(value) != "null" {
		stored.value = bytes.Clone(value)
	}
	return stored, ok
}

func (s storedOffset) String() string { return fmt.Sprintf("%q %q", s.connector, s.partition) }

// find returns the connector's offset. Debezium before 2.6 had one for each
// shard, named by "rs"; the oldest of those leaves no gap.
func (m *Migration) find(all []storedOffset, partition map[string]string) (found offset, err error) {
	var ours []storedOffset
	var others []string
	for _, stored := range all {
		shardless := maps.Clone(stored.partition)
		delete(shardless, "rs")
		if stored.connector == m.Connector && maps.Equal(stored.partition, partition) {
			ours = []storedOffset{stored}
			break
		} else if stored.connector == m.Connector && maps.Equal(shardless, partition) {
			ours = append(ours, stored)
		} else if stored.connector == m.Connector || maps.Equal(shardless, partition) {
			others = append(others, stored.String())
		}
	}
	if len(ours) == 0 {
		err = fmt.Errorf("there is no offset of %s; check the offsets topic and the connector's name, and stop the connector so that it stores one "+
			"(it has none before its first record or heartbeat)", storedOffset{connector: m.Connector, partition: partition})
		if len(others) > 0 {
			err = fmt.Errorf("%w; these are alike: %s", err, strings.Join(others, ", "))
		}
		return found, err
	}
	for i, stored := range ours {
		next, err := m.peer.offsets.read(stored.value)
		if err != nil {
			return found, fmt.Errorf("the offset of %s is unreadable: %w", stored, err)
		}
		if i == 0 || next.position < found.position {
			found.position = next.position
		}
		found.inSnapshot = found.inSnapshot || next.inSnapshot
		found.incremental += next.incremental
	}
	return found, nil
}
