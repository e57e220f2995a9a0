package checkpoint

import (
	"context"
	"fmt"
	"strings"
)

// ReadAll returns the state of every connector in the topic, by name, without the records that cannot be understood.
func (s *Store) ReadAll(ctx context.Context) (map[string]State, error) {
	if exists, err := s.Exists(ctx); !exists || err != nil {
		return nil, err
	}
	if err := s.catchUp(ctx); err != nil {
		return nil, fmt.Errorf("read the checkpoint topic: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	states := map[string]State{}
	for key, e := range s.view.log.entries {
		connector, key, found := strings.Cut(key, "/")
		if !found {
			continue
		}
		state, known := states[connector]
		if !known {
			state = NewState()
		}
		_ = state.apply(key, e.value) // one team's damaged record must not hide the others, and `status` of its name reports it
		states[connector] = state
	}
	return states, nil
}
