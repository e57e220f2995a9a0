//go:build !race

package capture_test

const usualHistories = 2000
