package extjson

// SplitDecimal returns a Decimal128 as ±(high·2^64 + low)·10^exponent, unless it is NaN or infinite.
func SplitDecimal(data []byte) (high, low uint64, exponent int, negative, finite bool) {
	d := readDecimal(data)
	return d.high, d.low, d.exponent, d.negative, d.special == 0
}

// AppendObjectID appends the twelve bytes of an ObjectId in hex.
func AppendObjectID(dst, id []byte) []byte { return appendHex(dst, id) }
