package simulation

import (
	"fmt"
	"time"
)

// Throttle has the broker ask for a wait after each set of records.
func (s *Simulation) Throttle(wait time.Duration) {
	s.step(fmt.Sprint("throttle producers for ", wait), func() { s.cluster.throttle = wait })
}
