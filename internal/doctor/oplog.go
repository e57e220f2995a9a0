package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// shortWindow does not outlast an outage that begins in the evening.
const shortWindow = 24 * time.Hour

const growOplog = "keep more, on each member, with db.adminCommand({replSetResizeOplog: 1, minRetentionHours: 48})" +
	" (on Atlas, the minimum oplog window in the cluster's additional settings)"

var errShardedOplog = errors.New("mongos does not show the shards' oplogs: run rs.printReplicationInfo() on each shard")

// oplogSpan is the times of the oplog's oldest and newest entries.
type oplogSpan struct{ start, end time.Time }

func (o oplogSpan) window() time.Duration { return o.end.Sub(o.start) }

func (e *checker) readOplog(ctx context.Context) (oplogSpan, error) {
	if e.mongo.Server.Sharded {
		return oplogSpan{}, errShardedOplog
	}
	start, err := e.mongo.OplogStart(ctx)
	if err != nil {
		return oplogSpan{}, err
	}
	end, err := e.mongo.Now(ctx)
	return oplogSpan{change.At(start).Clock(), change.At(end).Clock()}, err
}

func (e *checker) checkOplog(ctx context.Context, s inventory) findings {
	log, err := e.oplog()
	if mongodb.Unauthorized(err) {
		return found(Unchecked, "the user may not see the oplog's window, so the bridge cannot show its headroom either",
			e.grant(ctx, "tailrace-"+e.settings.Name+"-headroom", `{resource: {cluster: true}, actions: ["serverStatus"]}`))
	} else if err != nil {
		return unchecked(err)
	}
	all := e.judgeWindow(ctx, log)
	state, err := e.stored()
	if err != nil {
		return append(all, found(Unchecked, "the stored positions cannot be read, to compare them with the oplog", "")...)
	}
	return append(all, judgePositions(e.settings, s.plan, state, log)...)
}

func (e *checker) judgeWindow(ctx context.Context, log oplogSpan) findings {
	holds := fmt.Sprintf("it holds %s", log.window())
	if log.window() >= shortWindow {
		return ok(holds)
	}
	stats, err := ask[struct {
		Size    float64
		MaxSize float64 `bson:"maxSize"`
	}](ctx, e, "local", "collStats", "oplog.rs")
	// The server truncates in large steps, so an oplog that has wrapped can be well below its limit.
	if full := stats.Size / stats.MaxSize; err == nil && (full < 0.5 || log.window().Hours()/full >= shortWindow.Hours()) {
		return ok(fmt.Sprintf("%s so far, and is %.0f%% full", holds, 100*full))
	}
	return found(Warning, holds+", and a longer outage loses history", growOplog)
}

func judgePositions(settings plan.Settings, layout *plan.Plan, state checkpoint.State, log oplogSpan) (all findings) {
	if startAt := time.Time(settings.StartAt); len(state.Workers) == 0 && !startAt.IsZero() && startAt.Before(log.start) {
		return found(Fault, "the oplog begins at "+log.start.Format(time.RFC3339)+", after TAILRACE_START_AT", "choose a later time, or unset it to take a snapshot of the collections")
	}
	var lost, tight []string
	for name := range state.Collections {
		position := state.Position(name)
		switch headroom := position.Clock().Sub(log.start); {
		case position == "" || layout.UnitOf(name) == nil || settings.For(name).Snapshot == plan.SnapshotOnly:
		case headroom < 0:
			lost = append(lost, name.String())
		case headroom < log.window()/4 && log.window()-headroom > time.Minute:
			tight = append(tight, name.String())
		}
	}
	slices.Sort(lost)
	slices.Sort(tight)
	const gone = "it no longer reaches back to the stored position of %s"
	if settings.OnHistoryLost == plan.HistorySnapshot {
		all.about(lost, Warning, gone, always("the next start takes a new snapshot of them"))
	} else {
		all.about(lost, Fault, gone, func(first string) string {
			name, _ := change.ParseNamespace(first)
			return fmt.Sprintf("set TAILRACE_ON_HISTORY_LOST=snapshot for a new snapshot, or run `tailrace checkpoints reset %s`", name.ShellWord())
		})
	}
	all.about(tight, Warning, "the stored position of %s is in its oldest quarter", always("let the bridge catch up, or "+growOplog))
	return all
}
