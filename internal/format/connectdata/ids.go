package connectdata

import "crypto/sha256"

// SchemaUse is a schema in one topic, which is what a registry gives an id.
type SchemaUse struct {
	Scope  string // the registry, and how subjects are named
	Topic  string
	Digest [sha256.Size]byte // of the schema's text
}

// SchemaIDs remembers the ids that a registry has given. The zero value works.
type SchemaIDs struct{ known map[SchemaUse]uint32 }

// MostIDs bounds what is remembered, since every document can have a schema of its own.
const MostIDs = 10_000

// Of returns an id, if it is known.
func (ids *SchemaIDs) Of(use SchemaUse) (id uint32, known bool) {
	id, known = ids.known[use]
	return id, known
}

// Set remembers an id. At the bound it forgets all others.
func (ids *SchemaIDs) Set(use SchemaUse, id uint32) {
	if ids.known == nil || len(ids.known) >= MostIDs {
		ids.known = map[SchemaUse]uint32{}
	}
	ids.known[use] = id
}
