package capture

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/connector/progress"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

// tick is how often the loop looks at what does not come with the stream.
const tick = checkpoint.Interval / 4

// Loop is one session of a worker. It starts from the stored checkpoint alone.
type Loop struct {
	stored    checkpoint.State
	attempts  *Attempts
	registrar *Registrar
	source    Source
	monitor   *monitor.Monitor
	log       *slog.Logger

	tracker    *progress.Tracker
	writer     *writer
	auditor    *auditor
	parker     *parker
	router     *router
	catalog    *catalog
	history    *history
	cursor     *cursor
	events     *events
	rounds     *rounds
	requests   *requests
	heartbeats *heartbeats
	inventory  *inventory
}

// Run fills the queue, and closes it when it returns. It returns nil when ctx ends
// or the worker should start a new session.
func (l *Loop) Run(ctx context.Context) error {
	defer l.writer.close()
	defer l.cursor.close()
	defer l.attempts.endSession(l.catalog.collections)
	if shards := l.cursor.lookahead.shards; shards != nil {
		watching, stop := context.WithCancel(ctx)
		defer stop()
		go shards.watch(watching, l.source, l.log)
	}
	err := l.begin(ctx)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for err == nil && ctx.Err() == nil {
		err = l.step(ctx, ticker.C)
	}
	if errors.Is(err, errRestart) {
		return nil
	}
	return supervise.UnlessStopped(ctx, err)
}

// begin takes up the worker's collections, and checks that their positions belong to this cluster.
func (l *Loop) begin(ctx context.Context) error {
	listed, err := l.catalog.list(ctx)
	if err != nil {
		return err
	}
	now, err := l.source.Now(ctx)
	if err != nil {
		return err
	}
	l.tracker.Started(now)
	l.history.expectUUIDs(l.catalog.restore(l.stored, listed, l.attempts.mayRetry), now)
	for _, c := range l.catalog.collections.sorted() {
		if c.info.Kind == "" {
			l.catalog.noteAbsent(c, now)
		}
	}
	l.catalog.addListed(listed)
	l.auditor.route, err = l.router.openAudit(ctx)
	if err != nil {
		return err
	}
	if boundaries := l.events.boundaries; boundaries != nil {
		if err := boundaries.transactions.openTopics(ctx); err != nil {
			return err
		}
	}
	if err := l.inventory.report(ctx); err != nil {
		return err
	}
	if err := announceRepartitions(ctx, l.router.topics, l.tracker, l.auditor, l.catalog.collections.running()); err != nil {
		return err
	}
	if err := l.catalog.prepare(ctx, l.catalog.collections.running()); err != nil {
		return err
	}
	if err := l.history.checkCluster(ctx, now); err != nil {
		return err
	}
	if err := l.attempts.parkRefused(l.parker, l.catalog.collections); err != nil {
		return err
	}
	l.monitor.Began(l.tracker.Worker().Position)
	return l.requests.take(ctx)
}

// step brings the cursor and the report in line with the collections, sends what
// has gathered, and does the next thing. Of things that are ready at once, the
// tick goes first and then the stream, so that a simulated history repeats exactly.
func (l *Loop) step(ctx context.Context, ticks <-chan time.Time) error {
	l.cursor.update(ctx, wanted{paused: l.requests.paused(), eager: !l.tracker.Tasks().Empty(), images: l.catalog.images})
	l.tracker.SetActivity(l.activity())
	if err := l.writer.flushIfIdle(); err != nil {
		return err
	}
	select {
	case <-ticks:
		return l.onTick(ctx)
	default:
	}
	select {
	case batch := <-l.cursor.batches:
		return l.onBatch(ctx, batch)
	default:
	}
	select {
	case <-ticks:
		return l.onTick(ctx)
	case batch := <-l.cursor.batches:
		return l.onBatch(ctx, batch)
	case <-l.roundDue():
		return l.rounds.run(ctx)
	case <-l.writer.queue.Idle():
	case <-l.cursor.wake:
	case <-ctx.Done():
	}
	return nil
}

func (l *Loop) onBatch(ctx context.Context, batch source.Batch) error {
	if batch.Err != nil {
		defer l.cursor.close()
		return l.events.streamEnded(ctx, batch.Err)
	}
	return l.events.receive(ctx, batch)
}

func (l *Loop) onTick(ctx context.Context) error {
	if err := l.requests.take(ctx); err != nil {
		return err
	}
	if !l.requests.paused() && l.attempts.retryIfDue(l.catalog.collections) {
		return errRestart
	}
	if !l.requests.paused() && l.registrar.endOutages() { // the stored ids are confirmed too
		l.attempts.retry = waitsForRegistry
		return errRestart
	}
	l.catalog.forgetDropped()
	l.rounds.purger.releaseMemory()
	if err := l.router.checkTopics(ctx); err != nil {
		return err
	}
	if !l.cursor.isOpen() || l.monitor.Frozen() {
		return nil
	}
	if err := l.inventory.update(ctx); err != nil {
		return err
	}
	return l.heartbeats.publish(ctx)
}

// nextTask returns the task that can have a round now, or nil.
func (l *Loop) nextTask() *progress.Task {
	if !l.cursor.isOpen() {
		return nil
	}
	return l.tracker.NextTask(time.Now())
}

// roundDue returns a channel that is ready in a moment if a round can be done, so that
// a batch which is about to come goes first. While tasks are due the stream reports
// often enough to wake the loop for a round that must wait.
func (l *Loop) roundDue() <-chan time.Time {
	if l.nextTask() == nil {
		return nil
	}
	return time.After(50 * time.Microsecond)
}

// activity is "" until the cursor is open and each snapshot that can begin has begun,
// and while all that the worker does is to try parked collections again.
func (l *Loop) activity() checkpoint.Activity {
	switch {
	case l.requests.paused():
		return l.requests.control
	case !l.cursor.isOpen() && l.catalog.collections.anyParked():
		return checkpoint.Parked
	case !l.cursor.isOpen():
		return checkpoint.Finished
	case l.tracker.Worker().Report.Activity != "":
		return checkpoint.Running
	case l.catalog.collections.onlyTrying() && !l.tracker.Worker().Selector.Include.Open():
		return ""
	}
	if task := l.nextTask(); !l.cursor.answered.Load() || task != nil && !task.Tried() {
		return ""
	}
	return checkpoint.Running
}
