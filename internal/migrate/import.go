package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// Import stores the position at which the connector stopped, and says what the first run will do.
func (m *Migration) Import(ctx context.Context, settings config.Config, kafka *broker.Client, stored Offsets) (outcome string, err error) {
	partition, err := m.partition(settings)
	if err != nil {
		return "", err
	}
	found, err := m.find(stored, partition)
	if err != nil {
		return "", err
	}
	checkpoints := connector.NewCheckpoints(settings.Connector, kafka)
	if err := refuseRewind(ctx, checkpoints, found.position); err != nil {
		return "", err
	}
	var existing []change.Namespace
	if found.inSnapshot && found.position != "" || found.incremental != "" || len(m.listChecks) > 0 || m.guesses() {
		existing, err = listCollections(ctx, settings)
		if err != nil {
			return "", fmt.Errorf("ask MongoDB for its collections (TAILRACE_MONGO_URI overrides the file's address): %w", err)
		}
	}
	if err := m.checkLists(existing); err != nil {
		return "", err
	}
	if compared, err := m.checkGuesses(ctx, settings.Connector, kafka, existing); err != nil {
		return "", err
	} else if compared == 0 && len(m.guessed) > 0 {
		outcome = "No record was found to compare the guess at the worker's converters with. "
	}
	if found.position == "" {
		return outcome + "The connector's snapshot is unfinished and it has no position, so the first run takes a new one.", nil
	}
	state := found.state(settings.Connector, existing)
	outcome += fmt.Sprintf("Imported the position of %s into topic %s: %s.", m.Connector, settings.Connector.CheckpointTopic, found.position.Clock().Format(time.RFC3339))
	if len(state.Collections) > 0 {
		outcome += fmt.Sprintf(" Its snapshot is unfinished, and starts again for %d collections.", len(state.Collections))
	}
	return outcome, checkpoints.Import(ctx, state)
}

// refuseRewind keeps a command that is run again from publishing everything since its first time twice.
func refuseRewind(ctx context.Context, checkpoints *checkpoint.Admin, to change.Position) error {
	state, err := checkpoints.Read(ctx)
	if oldest, newest := span(state); err == nil && oldest >= to && newest > to {
		return fmt.Errorf("this name already has later positions than the connector's offset, of %s: just run it, "+
			"or give them up with `tailrace checkpoints reset` and migrate again", newest.Clock().Format(time.RFC3339))
	}
	return err
}

func listCollections(ctx context.Context, settings config.Config) (names []change.Namespace, err error) {
	client, err := mongodb.Connect(settings.Mongo, "tailrace-"+settings.Connector.Name)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	catalog, err := source.NewReader(client, "tailrace migrate").Catalog(ctx, change.Selector{Include: everything})
	for namespace, info := range catalog {
		if info.Watchable() {
			names = append(names, namespace)
		}
	}
	slices.SortFunc(names, change.Namespace.Compare)
	return names, err
}

func (m *Migration) checkLists(existing []change.Namespace) error {
	var faults []error
	for _, listCheck := range m.listChecks {
		for _, namespace := range existing {
			if listCheck.theirs(namespace) != listCheck.ours(namespace) {
				faults = append(faults, fmt.Errorf("%s matches %s only because Debezium ignores letter case, or takes a dot for any character: spell the name as MongoDB has it", listCheck.option, namespace))
			}
		}
	}
	return errors.Join(faults...)
}

// state lays the offset out as one worker that follows all that is watched. The
// first run hands its position to however many workers the plan has.
func (o offset) state(settings plan.Settings, existing []change.Namespace) checkpoint.State {
	const worker = "(connect)"
	state := checkpoint.NewState()
	state.Workers[worker] = checkpoint.Worker{Position: o.position, Selector: settings.Selector()}
	incremental := strings.FieldsFunc(o.incremental, func(r rune) bool { return r == '"' || r == ',' })
	for _, namespace := range existing {
		listed := slices.ContainsFunc(incremental, func(id string) bool {
			_, afterSet, _ := strings.Cut(id, ".")
			return id == namespace.String() || afterSet == namespace.String()
		})
		if settings.Selector().Match(namespace) && (listed || o.inSnapshot && settings.For(namespace).Snapshot != plan.SnapshotNever) {
			state.Collections[namespace] = checkpoint.Collection{Worker: worker, Copy: &checkpoint.Copy{}}
		}
	}
	return state
}
