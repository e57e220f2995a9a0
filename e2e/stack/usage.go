package stack

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Usage is what a running process has consumed.
type Usage struct {
	CPU          time.Duration // user and system, in steps of 10 ms
	RSS, PeakRSS int64         // bytes
}

// Usage reads /proc, and so needs Linux. The resource usage of an exited child
// would not do: its peak memory starts at its parent's.
func (p *Process) Usage() (Usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return Usage{}, err
	}
	// Fields 14 and 15 of proc_pid_stat(5), counted from the end of the name.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	usage := Usage{CPU: time.Duration(user+system) * 10 * time.Millisecond}
	for label, size := range map[string]*int64{"VmRSS:": &usage.RSS, "VmHWM:": &usage.PeakRSS} {
		_, rest, _ := strings.Cut(string(status), label)
		if _, err := fmt.Sscan(rest, size); err != nil {
			return Usage{}, fmt.Errorf("read %s of %s: %w", label, p.name(), err)
		}
		*size <<= 10
	}
	return usage, nil
}
