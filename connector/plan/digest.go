package plan

import (
	"crypto/sha256"
	"fmt"

	"tailrace/internal/format/avro"
	"tailrace/internal/setting"
)

// RecordDigest differs between settings under which a document has another key
// or value, or is left out. It is stored, so its text must not change for the
// settings that it has now.
func (c *CollectionSettings) RecordDigest() string {
	format, fields := c.Format, c.Format.Fields
	text := fmt.Appendf(nil, "%s %s %s %q %q %q %x %x", format.Format, format.Encoding, format.Key,
		union(fields.Exclude), union(fields.Mask), []string(fields.Rename), fields.SampleMask(), string(c.Pipeline))
	if len(format.KeyFields) > 0 {
		text = fmt.Appendf(text, " key %q", []string(format.KeyFields))
	}
	if len(fields.Include) > 0 || c.Filter != "" {
		text = fmt.Appendf(text, " %q %x", union(fields.Include), string(c.Filter))
	}
	if format.KeyEncoding.IsTyped() || format.Flatten != "" || len(format.Metadata) > 0 {
		text = fmt.Appendf(text, " table %s %q %q", format.KeyEncoding, format.Flatten, union(setting.List(format.Metadata)))
	}
	if format.SchemaSource() == avro.Infer {
		text = append(text, " inferred"...)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}
