package referencetest

import "testing"

// outcome records how Folder ends a test.
type outcome struct {
	testing.TB
	ended string
}

func (o *outcome) Fatalf(string, ...any) { o.ended = "failed" }
func (o *outcome) Skipf(string, ...any)  { o.ended = "skipped" }

func TestMissingFolderFailsInCIAndSkipsElsewhere(t *testing.T) {
	for _, c := range []struct{ ci, folder, want string }{{"true", "", "failed"}, {"", "", "skipped"}, {"true", "data", ""}} {
		t.Setenv("CI", c.ci)
		t.Setenv("REFERENCE", c.folder)
		test := &outcome{TB: t}
		if folder := Folder(test, "REFERENCE"); folder != c.folder || test.ended != c.want {
			t.Errorf("%+v: the folder is %q and the test %q", c, folder, test.ended)
		}
	}
}
