package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// Settings returns the translated settings, with the addresses and logins that an environment has.
func (m *Migration) Settings(environment []string) (config.Config, error) {
	all := m.Environment()
	for _, entry := range environment {
		switch name, value, _ := strings.Cut(strings.ToUpper(entry), "="); {
		case strings.TrimSpace(value) == "":
		case name == setting.Prefix+"MONGO_URI_FILE":
			all = append(slices.DeleteFunc(all, func(ours string) bool { return strings.HasPrefix(ours, setting.Prefix+"MONGO_URI=") }), entry)
		case name == setting.Prefix+"MONGO_URI" || name == setting.Prefix+"CHECKPOINT_TOPIC" || strings.HasPrefix(name, setting.Prefix+"KAFKA_"):
			all = append(all, entry)
		}
	}
	for _, v := range m.Variables {
		if v.Name != "MONGO_URI" && placeholder.MatchString(v.Value) {
			return config.Config{}, setting.Blame(v.Name, fmt.Errorf("positions cannot move while %s holds a placeholder: put its value in the file", v.option))
		}
	}
	settings, err := config.Load(all)
	if err != nil {
		return settings, err
	}
	return settings, settings.ForCheckpoints()
}

func (m *Migration) partition(settings config.Config) (map[string]string, error) {
	uri, err := setting.Reveal("MONGO_URI", settings.Mongo.URI, settings.Mongo.URIFile)
	if err != nil {
		return nil, err
	}
	return m.peer.offsets.partition(m.options, uri)
}

// Import stores the position at which the connector stopped, and says what the first run will do.
func (m *Migration) Import(ctx context.Context, settings config.Config, kafka *broker.Client, topic string) (outcome string, err error) {
	partition, err := m.partition(settings)
	if err != nil {
		return "", err
	}
	stored, err := readOffsets(ctx, kafka, topic)
	if err != nil {
		return "", err
	}
	found, err := m.find(stored, partition)
	if err != nil {
		return "", fmt.Errorf("topic %s: %w", topic, err)
	}
	checkpoints := connector.NewCheckpoints(settings.Connector, kafka)
	if err := refuseRewind(ctx, checkpoints, found.position); err != nil {
		return "", err
	}
	if found.position == "" {
		return "The connector's copy is unfinished and it has no position, so the first run copies again.", nil
	}
	var existing []change.Namespace
	if found.copying || found.recopying != "" || len(m.claims) > 0 {
		if existing, err = listCollections(ctx, settings); err != nil {
			return "", fmt.Errorf("ask MongoDB for its collections (TAILRACE_MONGO_URI overrides the file's address): %w", err)
		}
	}
	if err := m.checkClaims(existing); err != nil {
		return "", err
	}
	state := found.state(settings.Connector, existing)
	outcome = fmt.Sprintf("Imported the position of %s into topic %s: %s.", m.Connector, settings.Connector.CheckpointTopic, found.position.Clock().Format(time.RFC3339))
	if len(state.Collections) > 0 {
		outcome += fmt.Sprintf(" Its copy is unfinished, and starts again for %d collections.", len(state.Collections))
	}
	return outcome, checkpoints.Import(ctx, state)
}

// storedOffset is the latest record of one key in Connect's offsets topic.
type storedOffset struct {
	connector string
	partition map[string]string
	value     []byte
}

func readOffsets(ctx context.Context, kafka *broker.Client, topic string) ([]storedOffset, error) {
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
		err = fmt.Errorf("there is no offset of %s; check the topic and the connector's name, and stop the connector so that it stores one "+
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
		found.copying, found.recopying = found.copying || next.copying, found.recopying+next.recopying
	}
	return found, nil
}

// refuseRewind keeps a command that is run again from publishing everything since its first time twice.
func refuseRewind(ctx context.Context, checkpoints *connector.Checkpoints, to change.Position) error {
	state, err := checkpoints.Read(ctx)
	if oldest, newest := span(state); err == nil && oldest >= to && newest > to {
		return fmt.Errorf("this name already has later positions than the connector's offset, of %s: just run it, "+
			"or give them up with `tailrace checkpoints reset` and migrate again", newest.Clock().Format(time.RFC3339))
	}
	return err
}

func listCollections(ctx context.Context, settings config.Config) (names []change.Namespace, err error) {
	if placeholder.MatchString(string(settings.Mongo.URI)) {
		return nil, errors.New("the address holds a placeholder")
	}
	client, err := source.Connect(settings.Mongo, "tailrace-"+settings.Connector.Name)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	catalog, err := client.As("tailrace migrate").Catalog(ctx, change.Selector{Include: everything})
	for namespace, info := range catalog {
		if info.Watchable() {
			names = append(names, namespace)
		}
	}
	slices.SortFunc(names, change.Namespace.Compare)
	return names, err
}

func (m *Migration) checkClaims(existing []change.Namespace) error {
	var faults []error
	for _, claim := range m.claims {
		for _, namespace := range existing {
			if claim.theirs(namespace) != claim.ours(namespace) {
				faults = append(faults, fmt.Errorf("%s matches %s only because Debezium ignores letter case: spell the name as MongoDB has it", claim.option, namespace))
			}
		}
	}
	return errors.Join(faults...)
}

// state lays the offset out as one worker that follows all that is watched. The
// first run hands its position to however many workers the plan has.
func (o offset) state(settings connector.Settings, existing []change.Namespace) checkpoint.State {
	const worker = "(connect)"
	state := checkpoint.NewState()
	state.Workers[worker] = checkpoint.Worker{Position: o.position, Selector: settings.Selector()}
	recopied := strings.FieldsFunc(o.recopying, func(r rune) bool { return r == '"' || r == ',' })
	for _, namespace := range existing {
		listed := slices.ContainsFunc(recopied, func(id string) bool {
			_, afterSet, _ := strings.Cut(id, ".")
			return id == namespace.String() || afterSet == namespace.String()
		})
		if settings.Selector().Match(namespace) && (listed || o.copying && settings.For(namespace).Snapshot != connector.SnapshotNever) {
			state.Collections[namespace] = checkpoint.Collection{Worker: worker, Copy: &checkpoint.Copy{}}
		}
	}
	return state
}
