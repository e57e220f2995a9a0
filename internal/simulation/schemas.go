package simulation

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/registry"
	"tailrace/internal/source"
)

// typedSettings give the document collections inferred schemas, in an encoding whose values the checks can read.
var typedSettings = []string{"RULE_DOC_ENCODING=json-schema", "RULE_DOC_SCHEMA_REGISTRY_URL=http://registry.invalid"}

// schemaRegistry takes any schema. A schema's id is its index, from 1.
type schemaRegistry struct {
	schemas   []registered
	downUntil time.Time
}

type registered struct{ subject, text string }

// Drift has each later write add one of a few fields, with one of a few types.
func (s *Simulation) Drift() { s.drifts = true }

// StopDrift undoes Drift.
func (s *Simulation) StopDrift() { s.drifts = false }

func (d document) withDrift(fields *bsoncore.DocumentBuilder) *bsoncore.DocumentBuilder {
	switch name := fmt.Sprint("drift", d.version%4); {
	case !d.drifts:
		return fields
	case d.version%3 == 0:
		return fields.AppendString(name, "text")
	case d.version%3 == 1:
		return fields.AppendBoolean(name, true)
	default:
		return fields.AppendInt32(name, 1)
	}
}

// RegistryOutage has the schema registry answer nothing for a time.
func (s *Simulation) RegistryOutage(length time.Duration) {
	s.step(fmt.Sprint("the registry is down for ", length), func() { s.cluster.registry.downUntil = time.Now().Add(length) })
}

// LoseRegistry has the registry give other ids, as a new one at the same address would. No instance may be running.
func (s *Simulation) LoseRegistry() {
	s.step("the registry loses its schemas", func() { clear(s.cluster.registry.schemas) })
}

func (k kafkaClient) SchemaID(ctx context.Context, _ registry.Settings, subject string, schema registry.Schema) (id uint32, err error) {
	r, wanted := &k.cluster.registry, registered{subject, schema.Text}
	err = k.process.call(ctx, "register "+subject, &r.downUntil, func() error {
		if !slices.Contains(r.schemas, wanted) {
			r.schemas = append(r.schemas, wanted)
		}
		id = uint32(slices.Index(r.schemas, wanted) + 1)
		return nil
	})
	return id, err
}

// UpdateSchemas takes the steps of checkpoint.Admin, each as a request of its own.
func (k kafkaClient) UpdateSchemas(ctx context.Context, edit checkpoint.EditSchemas) error {
	writer, err := k.open(ctx, checkpoint.SchemaRole)
	if err != nil {
		return err
	}
	state, err := k.Load(ctx)
	if err != nil {
		return err
	}
	changed, err := edit(state.Schemas)
	if err != nil || len(changed) == 0 {
		return err
	}
	return writer.Begin().Commit(ctx, checkpoint.Changes{Schemas: changed})
}

func (m mongoClient) Sample(ctx context.Context, shape source.Shape, filter source.Query, size int) (sample []bsoncore.Document, err error) {
	err = m.read(ctx, "sample "+shape.Namespace.Collection, func() { sample = documentsIn(m.oplog.last().after[shape.Namespace], source.Range{}, nil) })
	return slices.DeleteFunc(sample[:min(size, len(sample))], func(d bsoncore.Document) bool { return !matches(filter, d) }), err
}

// columns is a JSON Schema's properties, each with the text of its type.
type columns map[string]string

func (s *Simulation) columnsOf(schema string) columns {
	var parsed struct{ Properties map[string]json.RawMessage }
	if err := json.Unmarshal([]byte(schema), &parsed); err != nil || len(parsed.Properties) == 0 {
		s.t.Fatalf("the schema %q has no columns: %v", schema, err)
	}
	all := columns{}
	for name, kind := range parsed.Properties {
		all[name] = string(kind)
	}
	return all
}

func (c columns) extends(other columns) bool {
	both := maps.Clone(c)
	maps.Copy(both, other)
	return maps.Equal(both, c)
}

// CheckSchemas checks that of any two schemas in one topic or subject, one has all the columns of the other.
// Aborted records count too. Each version that a consumer meets must be in the audit topic.
func (s *Simulation) CheckSchemas(topics ...string) {
	s.t.Helper()
	used, schemas := map[string]map[string]bool{}, s.cluster.registry.schemas
	use := func(where, schema string) {
		if used[where] == nil {
			used[where] = map[string]bool{}
		}
		used[where][schema] = true
	}
	for _, schema := range schemas {
		use("subject "+schema.subject, schema.text)
	}
	for _, name := range topics {
		if t := s.cluster.topics[name]; t != nil {
			for _, p := range t.partitions {
				for _, record := range p.records {
					if record.Value != nil {
						use("topic "+name, schemas[binary.BigEndian.Uint32(record.Value[1:])-1].text)
					}
				}
			}
		}
	}
	for where, texts := range used {
		var versions []columns
		for text := range texts {
			versions = append(versions, s.columnsOf(text))
		}
		slices.SortFunc(versions, func(a, b columns) int { return len(a) - len(b) })
		for i := 1; i < len(versions); i++ {
			if !versions[i].extends(versions[i-1]) {
				s.t.Errorf("%s has schemas that would break a reader:\n%v\n%v", where, versions[i-1], versions[i])
			}
		}
	}
	s.checkSchemasAudited()
}

func (s *Simulation) checkSchemasAudited() {
	s.t.Helper()
	audit, state := s.Audit(), s.State()
	for namespace, record := range state.Collections {
		for _, version := range state.Schemas[record.SchemaIDs.Topic].Versions {
			if version.Number <= record.SchemaIDs.Version && !slices.ContainsFunc(audit, func(entry change.Audit) bool {
				return entry.Type == change.AuditSchema && entry.Namespace == namespace &&
					strings.Contains(string(entry.Event), fmt.Sprintf(`"version":{"$numberInt":"%d"}`, version.Number))
			}) {
				s.t.Errorf("the audit topic lacks version %d of the schema of %s", version.Number, namespace)
			}
		}
	}
}

// drawSchemas gives some histories typedSettings.
func (h *history) drawSchemas() {
	if h.typed = h.world.seed%5 == 1; h.typed {
		h.Drift()
		h.extra = append(h.extra, typedSettings...)
	}
}

func (h *history) schemaSteps() []func() {
	if !h.typed {
		return nil
	}
	return []func(){func() { h.RegistryOutage(time.Duration(h.random.Int64N(int64(8 * time.Second)))) }}
}

// awaitRegistry gives the collections that wait for the registry time to go on by themselves.
func (h *history) awaitRegistry() {
	if h.typed {
		time.Sleep(max(0, time.Until(h.cluster.registry.downUntil)) + 2*time.Second)
	}
}

func (h *history) checkSchemas() {
	if h.typed {
		h.CheckSchemas(slices.Concat(tenantTopics, []string{"db.doc1", "db.doc2", "db.docFiltered"})...)
	}
}
