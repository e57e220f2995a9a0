package source

import (
	"cmp"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"
)

const (
	firstRows = 8 // until their size is known
	mostRows  = 16384
)

// Scan reads a collection in sets of pages, one from each of several ranges.
type Scan struct {
	Reader Reader
	Shape  Shape
	Info   Info
	Ranges []Range          // those unfinished
	Only   []bsoncore.Value // when set, no other ids
	Query  Query            // when set, no other documents

	PageBytes int
	// MostRows, when set, makes each set one page of at most so many documents.
	MostRows int
	// Rows is how many documents of the last set make a page, or 0. A later scan can begin with it.
	Rows int
}

// Next reads a set as of a cluster time, and moves the ranges on unless it
// fails. Page i is of what was Ranges[i].
func (s *Scan) Next(ctx context.Context, at bson.Timestamp) (pages []Rows, err error) {
	err = s.Reader.inView(ctx, View{Namespace: s.Shape.Namespace, Info: s.Info, At: at}, func(view View) (err error) {
		pages, err = s.readSet(ctx, view)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.advance(pages)
	return pages, nil
}

func (s *Scan) readSet(ctx context.Context, view View) ([]Rows, error) {
	spans := s.nextSet()
	pages := make([]Rows, len(spans))
	reads, ctx := errgroup.WithContext(ctx)
	for i, span := range spans {
		reads.Go(func() (err error) {
			pages[i], err = s.readRows(ctx, view, span)
			return err
		})
	}
	return pages, reads.Wait()
}

func (s *Scan) readRows(ctx context.Context, view View, span Range) (rows Rows, err error) {
	var found Rows
	if s.Query == "" {
		found.Documents, found.Last, err = s.Reader.readPage(ctx, view, span, s.Only)
	} else {
		found, err = s.Reader.searchPage(ctx, view, span, s.Only, s.Query)
	}
	if err != nil {
		return rows, err
	}
	rows, err = s.Reader.Rows(ctx, s.Shape, found.Documents)
	rows.Last = found.Last
	rows.Through = found.Through
	return rows, err
}

// nextSet ends a set at the first page that may take a whole reply.
func (s *Scan) nextSet() (spans []Range) {
	for _, span := range s.Ranges {
		known := cmp.Or(span.limit, s.Rows)
		span.limit = min(cmp.Or(known, firstRows), cmp.Or(s.MostRows, mostRows))
		spans = append(spans, span)
		if known <= 1 || s.MostRows > 0 {
			break
		}
	}
	return spans
}

func (s *Scan) advance(pages []Rows) {
	fewest := 0
	for i, page := range slices.Backward(pages) {
		if count := len(page.Documents); count > 0 {
			span := &s.Ranges[i]
			span.After = IDDocument(ID(page.Documents[count-1]))
			span.limit = min(max(s.PageBytes/(page.size/count), 1), mostRows)
			fewest = min(cmp.Or(fewest, mostRows), span.limit)
		}
		if page.Through != nil {
			s.Ranges[i].After = page.Through
		}
		if page.Last {
			s.Ranges = slices.Delete(s.Ranges, i, i+1)
		}
	}
	s.Rows = cmp.Or(fewest, s.Rows)
}

// Each visits at least one set unless the scan is at its end, and then others
// while there is more to do. It gets them from next, which calls Next, and reads
// each during the visit of the one before. After an error the scan is of no use.
func (s *Scan) Each(ctx context.Context, more func() bool, next func(context.Context) ([]Rows, error), visit func([]Rows) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var pages []Rows // read, and not yet visited
	for first := true; ; first = false {
		var following []Rows
		var reading errgroup.Group
		goOn := len(s.Ranges) > 0 && (first || more())
		if goOn && !s.oversized(pages) {
			reading.Go(func() (err error) {
				following, err = next(ctx)
				return err
			})
		}
		if pages != nil {
			if err := visit(pages); err != nil {
				cancel()
				_ = reading.Wait()
				return err
			}
		}
		if err := reading.Wait(); err != nil || !goOn {
			return err
		}
		pages = following
	}
}

// oversized reports whether large documents have made a set too large to hold beside another.
func (s *Scan) oversized(pages []Rows) bool {
	size := 0
	for _, page := range pages {
		size += page.size
	}
	return size > 6*s.PageBytes
}
