package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/oplog"
	"tailrace/internal/source"
)

const catchUpUnusable = "TAILRACE_CATCH_UP=oplog cannot be used"

// checkCatchUp suggests the oplog where a worker has found the change stream too slow, and says what keeps it from being read.
func (e *checker) checkCatchUp(ctx context.Context, s inventory) (all findings) {
	state, _ := e.stored() // the check of the positions reports a failure
	var heldBack []string
	for _, name := range slices.Sorted(maps.Keys(state.Workers)) {
		if report := state.Workers[name].Report.CatchUp; report.Suggested {
			heldBack = append(heldBack, name)
		} else if report.Problem != "" && !state.Workers[name].Stopped {
			all = append(all, found(Warning, "the worker "+name+" says that "+report.Problem, "")...)
		}
	}
	if e.settings.CatchUp != plan.CatchUpOplog {
		all.about(heldBack, Warning, "MongoDB's change stream is what holds %s back in a backlog", always("set TAILRACE_CATCH_UP=oplog"))
		return all
	}
	err := oplog.Obstacle(e.mongo.Server, "")
	if err == nil {
		err = oplog.Check(ctx, e.mongo.Client)
	}
	switch _, unusable := errors.AsType[*oplog.UnusableError](err); {
	case errors.Is(err, oplog.ErrUnauthorized):
		return found(Warning, catchUpUnusable+": "+err.Error(),
			e.grant(ctx, "tailrace-"+e.settings.Name+"-catch-up", `{resource: {db: "local", collection: "oplog.rs"}, actions: ["find"]}`))
	case unusable:
		return found(Warning, catchUpUnusable+": "+err.Error(), "unset it; the change stream is read in either case")
	case err != nil:
		return unchecked(explained(ctx, err))
	}
	return append(all, e.catchUpLimits(s)...).or("a worker that is far behind reads the oplog")
}

// catchUpLimits names the workers whose settings need what only a change stream can give.
func (e *checker) catchUpLimits(s inventory) (all findings) {
	var piped, imaged []string
	for _, unit := range s.plan.Units {
		stored := s.where(func(name change.Namespace, info source.Info) bool {
			return info.HasImages() && s.plan.UnitOf(name) == unit
		})
		switch class := unit.Class; {
		case class.Pipeline != "":
			piped = append(piped, unit.Name)
		case class.Before || class.FullDocument == plan.DocumentWhenAvailable || class.FullDocument == plan.DocumentImageOrLookup && len(stored) > 0:
			imaged = append(imaged, unit.Name)
		}
	}
	all.about(piped, Warning, catchUpUnusable+" for %s: only a change stream can run TAILRACE_PIPELINE", always("use TAILRACE_FILTER and the FIELDS_ settings in its place"))
	all.about(imaged, Warning, catchUpUnusable+" for the updates of %s: the oplog holds no pre- or post-images",
		always("set TAILRACE_FULL_DOCUMENT=lookup and TAILRACE_BEFORE=off, if the consumers can do without images"))
	return all
}
