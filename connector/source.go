package connector

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/connector/capture"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// Source is MongoDB: what the event loop reads, and what is checked before it starts.
type Source interface {
	capture.Source
	// Inspect must succeed before anything else is read.
	Inspect(ctx context.Context) error
	MayWatch(ctx context.Context, scope change.Namespace) (bool, error)
	CheckPipeline(ctx context.Context, spec source.Spec) error
	CheckQuery(ctx context.Context, namespace change.Namespace, query source.Query) error
	OplogStart(ctx context.Context) (bson.Timestamp, error)
}

// MongoDB returns what New takes to read a cluster.
func MongoDB(client *mongodb.Client) func(comment string) Source {
	return func(comment string) Source { return SourceOf(source.NewReader(client, comment)) }
}

// SourceOf returns the Source that a reader is.
func SourceOf(reader source.Reader) Source { return mongoSource{reader} }

type mongoSource struct{ source.Reader }

func (m mongoSource) Server() mongodb.Server { return m.Reader.Server }

func (m mongoSource) Scan(ctx context.Context, scan *source.Scan, at bson.Timestamp, more func() bool, visit func([]source.Rows) error) error {
	scan.Reader = m.Reader
	return scan.Each(ctx, more, func(ctx context.Context) ([]source.Rows, error) { return scan.Next(ctx, at) }, visit)
}
