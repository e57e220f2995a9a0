package wire

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

func asUTF8(text []byte) (_ []byte, valid bool) {
	if utf8.Valid(text) {
		return text, true
	}
	return bytes.ToValidUTF8(text, []byte("\ufffd")), false
}

// appendShortASCII appends a text after one byte with its length, shifted left. It checks and
// copies a word at a time, and gives up on any text that is long, not ASCII or short of spare room.
func appendShortASCII(dst, text []byte, shift int) ([]byte, bool) {
	const highBits = 0x8080808080808080
	size, whole := len(text), len(text)&^7+8
	if size >= 64 || cap(text) < whole || cap(dst)-len(dst) <= whole {
		return dst, false
	}
	from, to := text[:whole], dst[len(dst):len(dst)+1+whole]
	to[0] = byte(size << shift)
	var seen uint64
	for at := 0; at < whole; at += 8 {
		word := binary.LittleEndian.Uint64(from[at:])
		if at+8 > size { // the rest of it belongs to what follows the text
			word &= 1<<(size%8*8) - 1
		}
		binary.LittleEndian.PutUint64(to[1+at:], word)
		seen |= word
	}
	return dst[:len(dst)+1+size], seen&highBits == 0
}
