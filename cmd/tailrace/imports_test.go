package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers is the order of docs/architecture.md. A package may import those after
// it. One that is not listed counts as its parent.
var layers = []string{
	"cmd/tailrace", "internal/migrate", "internal/reload", "internal/config", "internal/admin", "internal/doctor", "internal/apply",
	"connector/preview", "connector/replay", "connector", "connector/capture", "connector/publish", "connector/monitor", "connector/progress", "connector/plan",
	"internal/reconcile", "checkpoint", "internal/supervise", "internal/group", "sink", "internal/broker",
	"internal/oplog", "internal/source", "internal/mongodb", "internal/format", "internal/registry", "internal/extjson", "internal/change", "internal/setting", "internal/budget",
}

func layerOf(t *testing.T, path string) int {
	for name := path; ; {
		if at := slices.Index(layers, strings.TrimPrefix(name, "tailrace/")); at >= 0 {
			return at
		}
		parent, _, found := strings.CutLast(name, "/")
		if !found {
			t.Fatalf("%s is in the binary and has no place in the order", path)
		}
		name = parent
	}
}

func TestImportsRunOneWay(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`).Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if !strings.HasPrefix(imported, "tailrace/") {
				continue
			}
			checked++
			if layerOf(t, imported) < layerOf(t, paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
		}
	}
	if checked == 0 {
		t.Error("go list named no import")
	}
}
