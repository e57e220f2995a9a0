package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"tailrace/internal/broker"
	"tailrace/internal/format"
	"tailrace/internal/format/confluent"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/registry"
	"tailrace/internal/supervise"
)

// Registry is the schema registry. Its method and errors are those of registry.Settings.ID.
type Registry interface {
	SchemaID(ctx context.Context, settings registry.Settings, subject string, schema registry.Schema) (uint32, error)
}

// Registrar gets a worker's schema ids, and remembers them from one session to the
// next. A registry that is down holds the event loop up once, for supervise.Grace.
// That request is then tried in the background, and no other is made until it is answered.
type Registrar struct {
	ctx      context.Context // the worker's
	registry Registry

	requests map[string]*idRequest // by digestOf
	outages  map[string]*idRequest // by the registry's addresses
}

type idRequest struct {
	done chan struct{} // closed once id and err are the answer

	mu  sync.Mutex
	id  uint32
	err error
}

// NewRegistrar returns a Registrar whose requests end with ctx.
func NewRegistrar(ctx context.Context, registry Registry) *Registrar {
	return &Registrar{ctx: ctx, registry: registry, requests: map[string]*idRequest{}, outages: map[string]*idRequest{}}
}

// id returns 0 for no subject, and registry.ErrUnavailable where there is no answer yet.
func (r *Registrar) id(ctx context.Context, settings registry.Settings, subject *format.Subject) (uint32, error) {
	if subject == nil {
		return 0, nil
	}
	addresses, digest := strings.Join(settings.URLs, ","), digestOf(settings, subject)
	request, outage := r.requests[digest], r.outages[addresses]
	if outage != nil && (request == nil || request == outage) {
		return 0, outage.cause()
	}
	if request == nil {
		if len(r.requests) >= connectdata.MostIDs {
			maps.DeleteFunc(r.requests, isAnswered)
		}
		request = &idRequest{done: make(chan struct{})}
		r.requests[digest] = request
		go r.ask(request, settings, subject)
	}
	select {
	case <-request.done:
	case <-ctx.Done():
	case <-time.After(supervise.Grace):
		r.outages[addresses] = request
		return 0, request.cause()
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if request.err != nil { // the next try asks again
		delete(r.requests, digest)
	}
	return request.id, request.err
}

// resolve gets the id that a converter lacks.
func (r *Registrar) resolve(ctx context.Context, missing *confluent.MissingIDError) error {
	id, err := r.id(ctx, missing.Registry, &format.Subject{Name: missing.Subject, Schema: missing.Schema})
	if err == nil {
		missing.Resolve(id)
	}
	return err
}

// withIDs runs convert until it lacks no id.
func (r *Registrar) withIDs(ctx context.Context, convert func() error) error {
	return confluent.WithIDs(convert, func(missing *confluent.MissingIDError) error { return r.resolve(ctx, missing) })
}

func (r *Registrar) ask(request *idRequest, settings registry.Settings, subject *format.Subject) {
	defer close(request.done)
	_ = broker.Retry(r.ctx, func() error {
		id, err := r.registry.SchemaID(r.ctx, settings, subject.Name, subject.Schema)
		request.mu.Lock()
		defer request.mu.Unlock()
		request.id, request.err = id, err
		if err == nil || errors.Is(err, registry.ErrUnavailable) {
			return err
		}
		return backoff.Permanent(err)
	})
}

// cause returns why the request has not been answered in time.
func (q *idRequest) cause() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if errors.Is(q.err, registry.ErrUnavailable) {
		return q.err
	}
	return fmt.Errorf("%w: it has not answered within %s", registry.ErrUnavailable, supervise.Grace)
}

// endOutages forgets those whose registry has answered, and reports whether there were any.
func (r *Registrar) endOutages() bool {
	before := len(r.outages)
	maps.DeleteFunc(r.outages, isAnswered)
	return len(r.outages) < before
}

func isAnswered(_ string, request *idRequest) bool {
	select {
	case <-request.done:
		return true
	default:
		return false
	}
}
