package typed

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/schema"
)

// KeyPrefix is how the text begins that stands for another value in a key column.
func KeyPrefix(column string) string { return `{"` + column + `":` }

// holdsKey reports whether a key column has a value itself, and not one that stands for it.
func (c *column) holdsKey(value bsoncore.Value) bool {
	if value.Type != bsoncore.TypeString {
		return value.Type == c.node.certain || Holds(c.Type, value)
	}
	text, _ := rawbson.Text(value)
	return c.node.certain == bsoncore.TypeString && isOwnText(text, c.keyPrefix)
}

// key writes a key column, which is text or a long. Values that MongoDB holds equal
// give the same bytes. Others never do as text, and as a long only if 62 bits of a hash agree.
func (w *Walker) key(dst []byte, c *column, value bsoncore.Value) []byte {
	if value.Type == 0 {
		value = w.row.Key.Lookup(c.Path...)
	}
	switch value.Type {
	case 0:
		value.Type = bsoncore.TypeNull
	case bsoncore.TypeSymbol:
		value.Type = bsoncore.TypeString
	default:
	}
	if c.holdsKey(value) {
		dst, _ = w.scalar(dst, c.node, value)
		return dst
	}
	w.text, _, _ = extjson.Identity.AppendValue(append(w.text[:0], c.keyPrefix...), value)
	if c.Type.Kind == schema.String {
		w.text = append(w.text, '}')
		return w.writer.Text(dst, w.text)
	}
	identity := w.text[len(c.keyPrefix):]
	if value.IsNumber() {
		if whole, err := strconv.ParseInt(string(identity), 10, 64); err == nil {
			return w.writer.Long(dst, c.Type, whole)
		}
	}
	sum := sha256.Sum256(identity)
	return w.writer.Long(dst, c.Type, math.MinInt64+int64(binary.BigEndian.Uint64(sum[:])>>2))
}

// isOwnText reports whether a string can be told from all others, and from what stands for other values.
func isOwnText(text []byte, prefix string) bool {
	return utf8.Valid(text) && string(text[:min(len(text), len(prefix))]) != prefix
}
