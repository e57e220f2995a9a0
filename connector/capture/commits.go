package capture

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

const (
	preparedInterval = time.Second
	// blindSkew is how many seconds a shard may take to commit where we may not ask. It outlasts an election.
	blindSkew = 30
)

// shardCommits finds out by when every shard has committed a transaction. It is safe for concurrent use.
//
// A transaction is prepared on all its shards before any gives an event. So if none that is
// prepared in one listing is in the next, all that had an event before the first have had their last by the second.
type shardCommits struct {
	mu     sync.Mutex
	bounds []commitBound // oldest first
	denied bool          // the user may not list transactions
}

// commitBound says that a transaction with an event up to one cluster time has none after another.
type commitBound struct{ through, by bson.Timestamp }

// watch lists the prepared transactions until ctx ends. A listing that fails, as in an election, only makes transactions wait.
func (s *shardCommits) watch(ctx context.Context, from Source, log *slog.Logger) {
	var through bson.Timestamp // from before the last listing
	var earlier []string
	for ; ctx.Err() == nil; supervise.Sleep(ctx, preparedInterval) {
		before, err := from.Now(ctx)
		if err != nil {
			continue
		}
		prepared, err := from.Prepared(ctx)
		if mongodb.Unauthorized(err) {
			log.Warn("transactions and the events behind them wait for half a minute, in case a shard commits late: " +
				"grant the MongoDB user the action inprog on the cluster, and restart")
			s.deny()
			return
		}
		after, unknown := from.Now(ctx)
		if err != nil || unknown != nil {
			log.Debug("the shards' prepared transactions cannot be listed", "cause", cmp.Or(err, unknown).Error())
			continue
		}
		if !slices.ContainsFunc(prepared, func(id string) bool { return slices.Contains(earlier, id) }) {
			s.add(commitBound{through, after})
		}
		through, earlier = before, prepared
	}
}

func (s *shardCommits) add(bound commitBound) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bounds = append(s.bounds, bound)
}

func (s *shardCommits) deny() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.denied = true
}

// done reports whether a transaction with an event of one cluster time has none after another.
func (s *shardCommits) done(event, settled bson.Timestamp) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.denied {
		return settled.T > event.T+blindSkew
	}
	at := s.first(event)
	return at < len(s.bounds) && !settled.Before(s.bounds[at].by)
}

// forget lets go of what says nothing of the events from a cluster time on.
func (s *shardCommits) forget(before bson.Timestamp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bounds = s.bounds[s.first(before):]
}

// first returns the index of the first bound that holds for an event's cluster time.
func (s *shardCommits) first(event bson.Timestamp) int {
	at, _ := slices.BinarySearchFunc(s.bounds, event, func(b commitBound, t bson.Timestamp) int { return b.through.Compare(t) })
	return at
}
