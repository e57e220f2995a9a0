package plan

import "tailrace/internal/setting"

// Scope says which collections share a cursor.
type Scope string

// The values of Scope.
const (
	ScopeAuto       Scope = "auto"
	ScopeCollection Scope = "collection"
	ScopeDatabase   Scope = "database"
	ScopeCluster    Scope = "cluster"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Scope) UnmarshalText(text []byte) error {
	return setting.Choose(s, text, ScopeAuto, ScopeCollection, ScopeDatabase, ScopeCluster)
}

// Delivery says whether records share the checkpoint's transaction.
type Delivery string

// The values of Delivery.
const (
	AtLeastOnce Delivery = "at-least-once"
	ExactlyOnce Delivery = "exactly-once"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Delivery) UnmarshalText(text []byte) error {
	return setting.Choose(d, text, AtLeastOnce, ExactlyOnce)
}

// OnHistoryLost says what becomes of a collection whose position has left the oplog.
type OnHistoryLost string

// The values of OnHistoryLost.
const (
	HistoryStop     OnHistoryLost = "stop"
	HistorySnapshot OnHistoryLost = "snapshot"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *OnHistoryLost) UnmarshalText(text []byte) error {
	return setting.Choose(o, text, HistoryStop, HistorySnapshot)
}

// CatchUp says how a worker that is far behind reads its events.
type CatchUp string

// The values of CatchUp.
const (
	CatchUpStream CatchUp = "stream"
	CatchUpOplog  CatchUp = "oplog"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *CatchUp) UnmarshalText(text []byte) error {
	return setting.Choose(c, text, CatchUpStream, CatchUpOplog)
}

// FullDocument says where an update's whole document comes from.
type FullDocument string

// The values of FullDocument.
const (
	DocumentOff           FullDocument = "off"
	DocumentLookup        FullDocument = "lookup"
	DocumentWhenAvailable FullDocument = "when-available"
	DocumentRequired      FullDocument = "required"

	// DocumentImageOrLookup is the default of formats that need a document: a stored
	// image where there is one, else a lookup. Users cannot name it.
	DocumentImageOrLookup FullDocument = "image-or-lookup"
)

// LooksUp reports whether an update without an image has its document looked up.
func (f FullDocument) LooksUp() bool { return f == DocumentLookup || f == DocumentImageOrLookup }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *FullDocument) UnmarshalText(text []byte) error {
	return setting.Choose(f, text, DocumentOff, DocumentLookup, DocumentWhenAvailable, DocumentRequired)
}

// Before says whether events carry the document as it was.
type Before string

// The values of Before.
const (
	BeforeOff           Before = "off"
	BeforeWhenAvailable Before = "when-available"
	BeforeRequired      Before = "required"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Before) UnmarshalText(text []byte) error {
	return setting.Choose(b, text, BeforeOff, BeforeWhenAvailable, BeforeRequired)
}

// Snapshot says whether existing documents are copied.
type Snapshot string

// The values of Snapshot.
const (
	SnapshotInitial Snapshot = "initial"
	SnapshotNever   Snapshot = "never"
	SnapshotOnly    Snapshot = "only"

	// SnapshotUnlessStartAt is the default with START_AT: initial, except for a collection that starts at that time.
	SnapshotUnlessStartAt Snapshot = "unless-start-at"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Snapshot) UnmarshalText(text []byte) error {
	return setting.Choose(s, text, SnapshotInitial, SnapshotNever, SnapshotOnly)
}

// OnOversize says what becomes of a record that its topic refuses for size.
type OnOversize string

// The values of OnOversize.
const (
	OversizeStop      OnOversize = "stop"
	OversizeReference OnOversize = "reference"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *OnOversize) UnmarshalText(text []byte) error {
	return setting.Choose(o, text, OversizeStop, OversizeReference)
}
