package setting

import "strings"

// Nearest returns the known name that someone who typed a name probably meant, or "" if none is close.
func Nearest(name string, known []string) (nearest string) {
	const longestName = 200
	if len(name) > longestName {
		return ""
	}
	typed, tolerated := strings.ToLower(name), max(1, len(name)/3)
	fewest := tolerated + 1
	for _, candidate := range known {
		if count := typos(typed, strings.ToLower(candidate)); count < fewest {
			nearest, fewest = candidate, count
		}
	}
	for _, candidate := range known { // BROKERS for KAFKA_BROKERS
		if start, found := strings.CutSuffix(strings.ToLower(candidate), typed); found && nearest == "" && strings.TrimRight(start, "_.") != start {
			nearest = candidate
		}
	}
	return nearest
}

// typos counts the characters that must be added, removed, replaced or swapped with a neighbour to turn a into b.
func typos(a, b string) int {
	counts := make([][]int, len(a)+1) // for each pair of prefixes
	for i := range counts {
		counts[i] = make([]int, len(b)+1)
		for j := range counts[i] {
			switch {
			case i == 0 || j == 0:
				counts[i][j] = i + j
			case a[i-1] == b[j-1]:
				counts[i][j] = counts[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				counts[i][j] = 1 + min(counts[i-1][j], counts[i][j-1], counts[i-2][j-2])
			default:
				counts[i][j] = 1 + min(counts[i-1][j], counts[i][j-1], counts[i-1][j-1])
			}
		}
	}
	return counts[len(a)][len(b)]
}
