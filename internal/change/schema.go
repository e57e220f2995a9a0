package change

// AuditSchema is the type of the audit record that comes before a collection's
// first record under a new version of its schema. Its Event is a SchemaChange.
const AuditSchema = "schema"

// SchemaChange is one version of an inferred schema.
type SchemaChange struct {
	Version int32    `bson:"version"`
	ID      int32    `bson:"id,omitempty"` // in the registry, unless the collection passes over this version
	Added   []string `bson:"added"`        // each column's name and type
}
