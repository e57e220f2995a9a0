package sink

import "encoding/binary"

// Partition returns the partition that Java's producer chooses for a key.
// kafka-go has the same murmur2, but only behind a list of all partitions.
func Partition(key []byte, partitions int) int {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return int((hash^hash>>15)&0x7fffffff) % partitions
}
