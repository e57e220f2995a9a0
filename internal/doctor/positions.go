package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector"
)

func (e *checker) readStored(ctx context.Context) (checkpoint.State, error) {
	if _, err := e.cluster(); err != nil {
		return checkpoint.State{}, errNoKafka
	}
	state, err := connector.NewCheckpoints(e.settings, e.kafka).Read(ctx)
	return state, explained(ctx, err)
}

// checkPositions only warns of a parked collection, whose cause may have been fixed for the next start.
func (e *checker) checkPositions(context.Context) (all findings) {
	const mostParked = 5
	state, err := e.stored()
	switch revealed := e.settings.CheckHidden(state.Plan); {
	case errors.Is(err, checkpoint.ErrUnusable):
		return found(Fault, err.Error(), "")
	case err != nil:
		return unchecked(err)
	case revealed != nil:
		return found(Fault, revealed.Error(), "")
	case len(state.Workers) == 0:
		return ok("none is stored under the name " + e.settings.Name + ", so the next run is the first")
	}
	var parked []string
	for name, record := range state.Collections {
		if record.Parked != nil && record.Worker != "" {
			parked = append(parked, fmt.Sprintf("%s is parked: %s", name, record.Parked.Message))
		}
	}
	slices.Sort(parked)
	if len(parked) > mostParked {
		parked = append(parked[:mostParked], fmt.Sprintf("%d more are parked: see `tailrace status`", len(parked)-mostParked))
	}
	for _, message := range parked {
		all = append(all, found(Warning, message, "")...)
	}
	if control := state.Control.Activity; control == checkpoint.Paused || control == checkpoint.Halted {
		all = append(all, found(Warning, "an operator has "+string(control)+" the connector", "PUT /connectors/"+e.settings.Name+"/resume")...)
	}
	return all.or("stored for " + plural(len(state.Collections), "collection"))
}
