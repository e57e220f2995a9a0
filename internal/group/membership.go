package group

import (
	"context"
	"sync"
)

// Membership is a process's place in its group, which one Group after another takes up.
// With one, a Group that ends does not leave, and the next joins under the same member id.
// That spares a reload the wait that a broker imposes on the first member of an empty group.
// The zero value is ready for use.
type Membership struct {
	mu   sync.Mutex
	last *session // that has ended, and has not left
}

// Leave leaves the group, unless a Group is running.
func (m *Membership) Leave(ctx context.Context) {
	if last := m.swap(nil); last != nil {
		last.leave(ctx)
	}
}

func (m *Membership) swap(next *session) (last *session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last, m.last = m.last, next
	return last
}

// resume has a session go on from the one before it, if there was one.
func (m *Membership) resume(s *session) {
	if m == nil {
		return
	}
	last := m.swap(nil)
	if last == nil {
		return
	}
	s.memberID = last.memberID
	g, before := s.group, last.group
	g.mu.Lock()
	defer g.mu.Unlock()
	g.generation, g.running = before.generation, before.running
	g.known = remember(remember(nil, g.known...), before.known...)
}

// end keeps a session's place for the next or, without a Membership, leaves.
func (m *Membership) end(ctx context.Context, s *session) {
	if m == nil || s.refusal != nil {
		s.leave(ctx)
		return
	}
	m.swap(s)
}
