package connector

import (
	"context"
	"log/slog"
	"maps"
	"sync"

	"tailrace/checkpoint"
	"tailrace/internal/group"
	"tailrace/internal/supervise"
)

// Memory is the checkpoints and the group of an Output whose one instance stores nothing.
type Memory struct {
	mu    sync.Mutex
	state checkpoint.State
}

// NewMemory returns the state before a first run.
func NewMemory() *Memory { return &Memory{state: checkpoint.NewState()} }

// Prepare has nothing to create.
func (*Memory) Prepare(context.Context) error { return nil }

// Follow has nobody else's changes to read.
func (*Memory) Follow(context.Context) {}

// TopicUsers knows of no other connector.
func (*Memory) TopicUsers(context.Context, ...string) (checkpoint.TopicUsers, error) { return nil, nil }

// Signals has none, since no operator can reach this state.
func (*Memory) Signals() (checkpoint.Control, map[string]checkpoint.Request) {
	return checkpoint.Control{}, nil
}

// Latest returns a copy of the state.
func (m *Memory) Latest() (checkpoint.State, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Clone(), nil
}

// Load is Latest.
func (m *Memory) Load(context.Context) (checkpoint.State, error) { return m.Latest() }

// HandOver lays out a first run.
func (m *Memory) HandOver(_ context.Context, edit func(checkpoint.State) (checkpoint.Changes, error)) error {
	changes, err := edit(checkpoint.NewState())
	if err == nil {
		m.Commit(changes)
	}
	return err
}

// UpdateSchemas has nobody to fence.
func (m *Memory) UpdateSchemas(_ context.Context, edit checkpoint.EditSchemas) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	changed, err := edit(maps.Clone(m.state.Schemas))
	if err == nil {
		maps.Copy(m.state.Schemas, changed)
	}
	return err
}

// Commit takes a checkpoint.
func (m *Memory) Commit(changes checkpoint.Changes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.Apply(changes)
}

// Join gives the instance every worker.
func (*Memory) Join(member group.Member, _ *slog.Logger) (supervise.Group, error) {
	return supervise.Alone(member.Units), nil
}
