package connector

import (
	"context"
)

// Check makes, once and ahead of Run, the checks with which Run begins, and tries the handover
// without storing it. So settings can be refused while an instance with earlier ones still runs.
func (c *Connector) Check(ctx context.Context) error {
	planning := c.sourceFor("plan")
	layout, err := Preflight(ctx, c.settings, planning)
	if err != nil {
		return err
	}
	if err := c.output.Prepare(ctx); err != nil {
		return err
	}
	layOut, err := prepareHandover(ctx, layout, planning)
	if err != nil {
		return err
	}
	state, err := c.output.Load(ctx)
	if err != nil {
		return err
	}
	if _, err := layOut(state); err != nil {
		return err
	}
	c.checked = layout
	return nil
}
