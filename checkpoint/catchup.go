package checkpoint

// CatchUp is the part of a Report that is about TAILRACE_CATCH_UP.
type CatchUp struct {
	Suggested bool   `json:"suggested,omitempty"` // it is off, and the change stream has lately held the worker back
	Problem   string `json:"problem,omitempty"`   // it is on, and why the worker does not read the oplog
}

// Advice returns what an operator should know, or "".
func (c CatchUp) Advice() string {
	if c.Suggested {
		return "MongoDB's change stream is what holds this worker back when it is behind: TAILRACE_CATCH_UP=oplog would catch up faster"
	}
	return c.Problem
}
