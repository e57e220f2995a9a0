//go:build e2e && linux

package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// runsInstalled has a binary stream a collection, from a folder that is not the checkout.
func runsInstalled(t *testing.T, binary string) {
	s := newScene(t)
	orders, dir := s.Writer("orders"), t.TempDir()
	bridge, url := stack.Product("env", dir, []string{"NAME=" + s.Name, "WATCH=" + s.NS("orders"), "MONGO_URI=" + s.MongoURI,
		"KAFKA_BROKERS=" + strings.Join(s.Brokers, ","), "CHECKPOINT_TOPIC=" + s.CheckpointTopic}, "--chdir", dir, binary, "run")
	harness.Must(t, bridge.Start(t.Context()))
	t.Cleanup(bridge.Kill)
	orders.Mix(50)
	s.Check(orders, harness.Once)
	harness.Must(t, stack.Answers(url+"/page/status.js")(t.Context()))
	if bridge.Stop(); !bridge.State().Success() {
		t.Errorf("after SIGTERM it ended with %s:\n%s", bridge.State(), bridge.Log())
	}
}

func TestGoInstallRunsTheBridge(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	toolOutput(t, "..", "env", "GOBIN="+bin, "go", "install", "./cmd/tailrace")
	runsInstalled(t, filepath.Join(bin, "tailrace"))
}

func TestDebianPackageInstallsAndRunsTheBridge(t *testing.T) {
	t.Parallel()
	dist, root := t.TempDir(), t.TempDir()
	toolOutput(t, "..", "make", "dist", "DIST="+dist, "PLATFORMS=linux/"+runtime.GOARCH, "VERSION=v1.2.3-4-gabcdef0")
	harness.Must(t, lacks(toolOutput(t, dist, "sha256sum", "--check", "checksums.txt"), ".deb: OK", ".rpm: OK", ".tar.gz: OK"))

	database := filepath.Join(root, "var/lib/dpkg")
	harness.Must(t, os.MkdirAll(database, 0o755))
	toolOutput(t, dist, "dpkg", "--root="+root, "--admindir="+database, "--log="+filepath.Join(dist, "dpkg.log"), "--force-not-root", "--force-bad-path",
		"--install", "tailrace_1.2.3+4.gabcdef0_"+runtime.GOARCH+".deb")
	for file, text := range map[string]string{
		"usr/lib/systemd/system/tailrace.service":           "EnvironmentFile=/etc/tailrace/tailrace.env\nExecStart=/usr/bin/tailrace run",
		"usr/lib/systemd/system/tailrace@.service":          "TAILRACE_CONFIG=/etc/tailrace/%i.yaml",
		"etc/tailrace/tailrace.env":                         "TAILRACE_WATCH",
		"usr/share/bash-completion/completions/tailrace":    "__start_tailrace",
		"usr/share/zsh/vendor-completions/_tailrace":        "#compdef tailrace",
		"usr/share/fish/vendor_completions.d/tailrace.fish": "complete -c tailrace",
	} {
		harness.Must(t, lacks(fileText(t, root, file), text))
	}
	if settings, _ := os.Stat(filepath.Join(root, "etc/tailrace/tailrace.env")); settings.Mode().Perm() != 0o600 {
		t.Errorf("the file for passwords has the mode %s", settings.Mode())
	}

	binary := filepath.Join(root, "usr/bin/tailrace")
	program, err := elf.Open(binary)
	harness.Must(t, err)
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	harness.Must(t, lacks(toolOutput(t, root, binary, "--version"), "v1.2.3-4-gabcdef0"))
	runsInstalled(t, binary)
}
