// Package referencetest finds the reference data that tests compare with, and
// that is not ours to commit.
package referencetest

import (
	"os"
	"testing"
)

// Folder returns the folder that an environment variable names. Without one it
// skips the test, except in CI, where a skipped comparison would go unnoticed.
func Folder(t testing.TB, variable string) string {
	t.Helper()
	folder := os.Getenv(variable)
	switch {
	case folder != "":
	case os.Getenv("CI") != "":
		t.Fatalf("CI is set, and %s names no folder: see CONTRIBUTING.md", variable)
	default:
		t.Skipf("%s names no folder: see CONTRIBUTING.md", variable)
	}
	return folder
}
