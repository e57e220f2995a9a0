package format

import (
	"fmt"
	"slices"
	"strings"

	"tailrace/internal/format/transform"
	"tailrace/internal/setting"
)

// Deletes is the unwrap transform's delete.tombstone.handling.mode.
type Deletes string

// The ways to unwrap a delete.
const (
	DeleteTombstone     Deletes = "tombstone" // also delete-to-tombstone, which gives the same bytes
	DeleteDrop          Deletes = "drop"
	DeleteRewrite       Deletes = "rewrite"
	DeleteRewriteAndEnd Deletes = "rewrite-with-tombstone"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Deletes) UnmarshalText(text []byte) error {
	const synonym = "delete-to-tombstone"
	err := setting.Choose(d, text, DeleteTombstone, DeleteDrop, DeleteRewrite, DeleteRewriteAndEnd, synonym)
	if *d == synonym {
		*d = DeleteTombstone
	}
	return err
}

// unwrapping is what DEBEZIUM_TRANSFORM=unwrap stands for.
func (s DebeziumSettings) unwrapping() transform.Unwrapping {
	u := transform.Unwrapping{KeepTombstones: s.Deletes == DeleteRewriteAndEnd, WithID: bool(s.DeletesID), Fields: s.AddFields, Headers: s.AddHeaders}
	switch s.Deletes {
	case DeleteDrop:
		u.Deletes = transform.DeleteDropped
	case DeleteRewrite, DeleteRewriteAndEnd:
		u.Deletes = transform.DeleteRewritten
	default:
	}
	return u
}

// Additions is the unwrap transform's add.fields or add.headers, as path=name.
type Additions []transform.Addition

var additionPaths = []string{"op", "source.collection", "source.connector", "source.db", "source.name", "source.ord",
	"source.ts_ms", "source.ts_ns", "source.ts_us", "source.version", "ts_ms"}

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Additions) UnmarshalText(text []byte) error {
	var items setting.List
	err := items.UnmarshalText(text)
	*a = nil
	for _, item := range items {
		path, name, _ := strings.Cut(item, "=")
		path = strings.TrimSpace(path)
		added := transform.Addition{Field: path, Name: strings.TrimSpace(name)}
		if added.Name == "" {
			added.Name = "__" + strings.ReplaceAll(path, ".", "_")
		}
		if parent, field, dotted := strings.Cut(path, "."); dotted {
			added.Struct = parent
			added.Field = field
		}
		if !slices.Contains(additionPaths, path) {
			return fmt.Errorf("%q is not one of %s", path, strings.Join(additionPaths, ", "))
		}
		if slices.ContainsFunc(*a, func(other transform.Addition) bool { return other.Name == added.Name }) || strings.Contains(name, "\x00") {
			return fmt.Errorf("the name %q is repeated or malformed", added.Name)
		}
		*a = append(*a, added)
	}
	return err
}
