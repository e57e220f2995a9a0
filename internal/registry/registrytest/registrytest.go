// Package registrytest is a fake schema registry for tests, the demo and the
// benchmark. It compares schemas as text. An Avro schema must parse, and must be
// able to read and be read by each earlier version of its subject, as under
// FULL_TRANSITIVE. It takes any schema of another type.
package registrytest

import (
	"cmp"
	"errors"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/iskorotkov/avro/v2"

	"tailrace/internal/registry"
)

// Version is a registered schema.
type Version struct {
	ID      uint32        `json:"id"`
	Subject string        `json:"subject,omitempty"`
	Version int           `json:"version,omitzero"`
	Type    registry.Type `json:"schemaType,omitempty"` // "" for Avro
	Text    string        `json:"schema"`
}

func (v Version) sameSchema(other Version) bool { return v.Type == other.Type && v.Text == other.Text }

// Registry is an http.Handler. The zero value is empty and up.
type Registry struct {
	Down atomic.Bool // every request is answered with 503

	mu       sync.Mutex
	versions []Version
}

// Start serves a new Registry on a loopback port. The caller closes the server.
func Start() (*Registry, *httptest.Server) {
	r := new(Registry)
	return r, httptest.NewServer(r)
}

// Versions returns those of a subject, oldest first.
func (r *Registry) Versions(subject string) []Version {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.versionsOf(subject)
}

// ByID returns the schema that has an id.
func (r *Registry) ByID(id uint32) (Version, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return find(r.versions, func(v Version) bool { return v.ID == id })
}

// Register adds a schema to a subject, unless it is there or is incompatible.
func (r *Registry) Register(subject string, schema registry.Schema) (Version, error) {
	added := Version{Subject: subject, Type: schema.Type, Text: schema.Text}
	if added.Type == registry.Avro {
		added.Type = ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.versionsOf(subject)
	if known, ok := find(earlier, added.sameSchema); ok {
		return known, nil
	}
	if err := checkCompatible(added, earlier); err != nil {
		return Version{}, err
	}
	elsewhere, _ := find(r.versions, added.sameSchema)
	added.ID = cmp.Or(elsewhere.ID, uint32(len(r.versions)+1))
	added.Version = len(earlier) + 1
	r.versions = append(r.versions, added)
	return added, nil
}

func (r *Registry) versionsOf(subject string) []Version {
	return slices.DeleteFunc(slices.Clone(r.versions), func(v Version) bool { return v.Subject != subject })
}

func find(versions []Version, wanted func(Version) bool) (Version, bool) {
	if at := slices.IndexFunc(versions, wanted); at >= 0 {
		return versions[at], true
	}
	return Version{}, false
}

func checkCompatible(added Version, earlier []Version) error {
	if len(earlier) > 0 && earlier[0].Type != added.Type {
		return errors.New("the subject's schemas have another type")
	}
	if added.Type != "" {
		return nil
	}
	schema, err := parseAvro(added)
	if err != nil {
		return err
	}
	for _, version := range earlier {
		other, _ := parseAvro(version)
		if err := cmp.Or(avro.NewSchemaCompatibility().Compatible(schema, other), avro.NewSchemaCompatibility().Compatible(other, schema)); err != nil {
			return err
		}
	}
	return nil
}

// parseAvro keeps a version's names out of the library's shared cache.
func parseAvro(v Version) (avro.Schema, error) {
	return avro.ParseWithCache(v.Text, "", new(avro.SchemaCache))
}
