package jdk

import (
	"slices"
	"unicode/utf16"
)

// SortAsHashMap puts items in the order in which a HashMap lists their keys, if it began with so many buckets.
func SortAsHashMap[T any](items []T, buckets uint32, key func(T) string) {
	for len(items) > int(buckets*3/4) {
		buckets *= 2
	}
	bucket := func(item T) int {
		var hash uint32
		for _, unit := range utf16.Encode([]rune(key(item))) {
			hash = 31*hash + uint32(unit)
		}
		return int((hash ^ hash>>16) % buckets)
	}
	slices.SortStableFunc(items, func(a, b T) int { return bucket(a) - bucket(b) })
}

// CompareStrings is String.compareTo, which goes by UTF-16 units.
func CompareStrings(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}
