package checkpoint

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/internal/broker"
)

const (
	firstWindow = 2048     // offsets at the log's end in which an index is first looked for
	readers     = 4        // that share a long stretch of the log
	pickBytes   = 32 << 10 // fetched at each offset of an index
)

// logSource is the reads of broker.Client.
type logSource interface {
	Scan(ctx context.Context, topic string, partition int, from, to int64, visit func(*broker.Record) error) error
	Fetch(ctx context.Context, topic string, partition int, offset int64, maxBytes int, wait time.Duration) ([]broker.Record, int64, error)
}

// A logScan reads the checkpoint topic for the first time.
type logScan struct {
	source logSource
	topic  string
	span   broker.Span
	log    *compactedLog
}

// run reads backwards in growing windows until it has all that an index does not cover, and then the records that it lists.
func (s logScan) run(ctx context.Context) error {
	from, floor := s.span.End, s.span.Start
	var listed []int64
	for window := int64(firstWindow); from > floor; window *= 2 {
		to := from
		from = max(floor, to-window)
		if err := s.readRange(ctx, from, to); err != nil {
			return err
		}
		if x, found := s.log.latestIndex(); found {
			floor = max(s.span.Start, x.Before)
			listed = x.offsets()
		}
	}
	listed = slices.DeleteFunc(listed, func(offset int64) bool { return offset < s.span.Start || offset >= from })
	if err := s.readListed(ctx, listed); err != nil {
		return err
	}
	s.log.completeTo(s.span.End)
	return nil
}

func (s logScan) readRange(ctx context.Context, from, to int64) error {
	parts := min(readers, 1+(to-from)/(4*firstWindow))
	return s.inParallel(ctx, int(parts), func(ctx context.Context, part int, into *compactedLog) error {
		border := func(part int) int64 { return from + (to-from)*int64(part)/parts }
		return s.source.Scan(ctx, s.topic, partition, border(part), border(part+1), func(record *broker.Record) error {
			into.put(record)
			return nil
		})
	})
}

// readListed takes no record that merely lies beside a listed one, since the index leaves out the tombstone that may follow it.
func (s logScan) readListed(ctx context.Context, listed []int64) error {
	parts := min(readers, len(listed))
	return s.inParallel(ctx, parts, func(ctx context.Context, part int, into *compactedLog) error {
		wanted := listed[len(listed)*part/parts : len(listed)*(part+1)/parts]
		for len(wanted) > 0 {
			records, next, err := s.source.Fetch(ctx, s.topic, partition, wanted[0], pickBytes, time.Second)
			if err != nil {
				return err
			}
			for i := range records {
				if _, found := slices.BinarySearch(wanted, records[i].Offset); found {
					into.put(&records[i])
				}
			}
			passed, _ := slices.BinarySearch(wanted, next)
			wanted = wanted[passed:]
		}
		into.unindexed = 0 // a new index would not spare these
		return nil
	})
}

func (s logScan) inParallel(ctx context.Context, parts int, read func(ctx context.Context, part int, into *compactedLog) error) error {
	logs := make([]*compactedLog, parts)
	reading, ctx := errgroup.WithContext(ctx)
	for part := range logs {
		logs[part] = newCompactedLog(s.log.topicID)
		reading.Go(func() error { return read(ctx, part, logs[part]) })
	}
	if err := reading.Wait(); err != nil {
		return err
	}
	for _, log := range logs {
		s.log.merge(log)
	}
	return nil
}
