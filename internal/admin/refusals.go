package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tailrace/checkpoint"
)

// Refusal says that an instance has not taken up its latest settings, and runs with earlier ones.
type Refusal struct {
	Instance string `json:"instance"`
	Cause    string `json:"cause"`
}

func (r Refusal) String() string {
	return fmt.Sprintf("%s has refused new settings, and runs with the earlier ones: %s", r.Instance, r.Cause)
}

// setRefusal notes an instance's refusal or, with "", that it has none.
func (v *View) setRefusal(instance, cause string) {
	v.Refusals = slices.DeleteFunc(v.Refusals, func(r Refusal) bool { return r.Instance == instance })
	if cause != "" {
		v.Refusals = append(v.Refusals, Refusal{instance, cause})
	}
	slices.SortFunc(v.Refusals, func(a, b Refusal) int { return strings.Compare(a.Instance, b.Instance) })
}

// withStoredRefusals adds those of the instances that have lately reported on a worker.
func (v View) withStoredRefusals(state checkpoint.State, now time.Time) View {
	for _, worker := range state.Workers {
		if report := worker.Report; report.Refusal != "" && !worker.Stopped && now.Sub(report.Time) <= StaleAfter {
			v.setRefusal(report.Owner, report.Refusal)
		}
	}
	return v
}

func (v View) refusedHere() bool {
	return slices.ContainsFunc(v.Refusals, func(r Refusal) bool { return r.Instance == v.Instance.ID })
}
