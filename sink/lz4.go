package sink

import (
	"encoding/binary"
	"slices"

	"github.com/pierrec/lz4/v4"
)

const (
	// lz4Header starts a frame of independent 64 KiB blocks without checksums, as
	// Java's producer writes it. The batch has a checksum of its own. kafka-go's
	// frames have 4 MiB blocks, for which every reader allocates that much.
	lz4Header    = "\x04\x22\x4d\x18\x60\x40\x82"
	lz4BlockSize = 64 << 10
	lz4Stored    = 1 << 31 // in a block's length: not compressed
)

func compressLZ4(into *buffer, records []byte) error {
	into.reserve(len(lz4Header))
	into.bytes = append(into.bytes, lz4Header...)
	for block := range slices.Chunk(records, lz4BlockSize) {
		bound := lz4.CompressBlockBound(len(block))
		into.reserve(4 + bound)
		start := len(into.bytes) + 4
		size, err := lz4.CompressBlock(block, into.bytes[start:start+bound], nil)
		if err != nil {
			return err
		}
		length := uint32(size)
		if size == 0 || size >= len(block) {
			size = copy(into.bytes[start:start+bound], block)
			length = uint32(size) | lz4Stored
		}
		into.bytes = binary.LittleEndian.AppendUint32(into.bytes, length)[:start+size]
	}
	into.reserve(4)
	into.bytes = binary.LittleEndian.AppendUint32(into.bytes, 0)
	return nil
}
