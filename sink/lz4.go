package sink

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// The constants are those of LZ4's frame and block formats.
const (
	// lz4Header starts a frame of independent 64 KiB blocks without checksums, as
	// Java's producer writes it. The batch has a checksum of its own.
	lz4Header    = "\x04\x22\x4d\x18\x60\x40\x82"
	lz4BlockSize = 64 << 10
	lz4Stored    = 1 << 31 // in a block's length: not compressed

	lz4MinMatch = 4
	lz4Nibble   = 15 // a length in a token goes on in further bytes from here
	lz4Tail     = 13 // a block ends in literals; the format asks for 5, and 12 after the last match's start
	lz4HashBits = 12
	lz4LongText = 256 // bytes without a quote or a NUL
)

// compressLZ4 is most of the sink's work. It is written here because the
// library's frames have 4 MiB blocks, for which every reader allocates that much,
// and because its search for short matches costs more on JSON than it saves.
func compressLZ4(into *buffer, records []byte) error {
	into.reserve(len(lz4Header))
	into.bytes = append(into.bytes, lz4Header...)
	for block := range slices.Chunk(records, lz4BlockSize) {
		into.reserve(4 + len(block) + len(block)/255 + 32) // the worst case
		start := len(into.bytes) + 4
		all := appendLZ4Block(into.bytes[:start], block)
		length := uint32(len(all) - start)
		if int(length) >= len(block) {
			all = append(all[:start], block...)
			length = uint32(len(block)) | lz4Stored
		}
		binary.LittleEndian.PutUint32(all[start-4:], length)
		into.bytes = all
	}
	into.reserve(4)
	into.bytes = binary.LittleEndian.AppendUint32(into.bytes, 0)
	return nil
}

// appendLZ4Block takes the first match of eight bytes or more that it meets.
// Shorter ones save little, and each costs a mispredicted branch. What records
// repeat is mostly their field names, so it looks only where a name can begin or
// end, at a quote or a NUL, unless it is deep in a long text.
func appendLZ4Block(out, block []byte) []byte {
	var seen [1 << lz4HashBits]uint16 // the latest position with each hash
	word := func(at int) uint64 { return binary.LittleEndian.Uint64(block[at : at+8 : at+8]) }
	hash := func(word uint64) uint64 { return word * 0x9e3779b185ebca87 >> (64 - lz4HashBits) }
	written, longText, limit := 0, lz4LongText, len(block)-lz4Tail
	for at := 1; at < limit; {
		if at < longText {
			found := delimiters(word(at))
			if found == 0 {
				at += 8
				continue
			}
			at += bits.TrailingZeros64(found) / 8
			if at >= limit {
				break
			}
			longText = at + lz4LongText
		}
		here := word(at)
		slot := &seen[hash(here)]
		source := int(*slot)
		*slot = uint16(at)
		if word(source) != here {
			at += 1 + max(0, at-max(written, longText))>>5 // hurry through what does not compress
			continue
		}
		if delimiters(here) != 0 {
			longText = at + lz4LongText
		}
		distance, end := at-source, at+8
		for at > written && at > distance && block[at-1] == block[at-1-distance] {
			at--
		}
		for ; end < limit; end += 8 {
			if different := word(end) ^ word(end-distance); different != 0 {
				end += bits.TrailingZeros64(different) / 8
				break
			}
		}
		extra := end - at - lz4MinMatch
		out = appendLZ4Literals(out, block[written:at], extra)
		out = appendLZ4Length(append(out, byte(distance), byte(distance>>8)), extra)
		written = end
		at = end
	}
	return appendLZ4Literals(out, block[written:], 0)
}

// delimiters sets the high bit of the first quote or NUL in a word. Bits above that one mean nothing.
func delimiters(word uint64) uint64 {
	const ones = 0x0101010101010101
	unquoted := word ^ '"'*ones
	return ((word-ones)&^word | (unquoted-ones)&^unquoted) & (ones << 7)
}

func appendLZ4Literals(out, literals []byte, match int) []byte {
	out = append(out, byte(min(len(literals), lz4Nibble)<<4|min(match, lz4Nibble)))
	return append(appendLZ4Length(out, len(literals)), literals...)
}

func appendLZ4Length(out []byte, length int) []byte {
	if length < lz4Nibble {
		return out
	}
	for length -= lz4Nibble; length >= 255; length -= 255 {
		out = append(out, 255)
	}
	return append(out, byte(length))
}
