package supervise

import (
	"sync/atomic"

	"tailrace/internal/group"
)

// Process is what outlasts a reload. Its zero value is ready for use, and nil is a process that does not reload.
type Process struct {
	membership group.Membership
	refusal    atomic.Pointer[string]
}

// Membership returns the process's place in its group.
func (p *Process) Membership() *group.Membership {
	if p == nil {
		return nil
	}
	return &p.membership
}

// Refusal returns why the latest settings are not the ones that run, or "" if they are.
func (p *Process) Refusal() string {
	if p == nil || p.refusal.Load() == nil {
		return ""
	}
	return *p.refusal.Load()
}

// SetRefusal changes what Refusal returns.
func (p *Process) SetRefusal(cause string) { p.refusal.Store(&cause) }
