package plan

import (
	"crypto/sha256"
	"fmt"
)

// RecordDigest differs between settings under which a document has another key
// or value, or is left out. It is stored, so its text must not change for the
// settings that it has now. It holds no secret, and so misses a new MASK_KEY.
func (c *CollectionSettings) RecordDigest() string {
	format, fields := c.Format, c.Format.Fields
	keyed := fields.MaskKey != "" || fields.MaskKeyFile != ""
	text := fmt.Appendf(nil, "%s %s %s %q %q %q %q %t %x", format.Format, format.Encoding, format.Key,
		union(fields.Exclude), union(fields.Mask), []string(fields.Rename), fields.MaskValue, keyed, string(c.Pipeline))
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}
