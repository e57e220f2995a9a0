package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// The programs of this file come from Debian, because conda-forge lacks them.

// Promtool finds Prometheus's rule checker on PATH, or unpacks it into the
// cache. Installing its package would start a server.
func Promtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	dir, err := cached("promtool", func(dir string) error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		// It has had a package of its own since Debian 13.
		if apt(ctx, dir, "download", "promtool") != nil {
			if err := apt(ctx, dir, "download", "prometheus"); err != nil {
				return fmt.Errorf("put Prometheus's promtool on PATH: %w", err)
			}
		}
		return run(exec.CommandContext(ctx, "sh", "-c", `dpkg-deb --extract "$0"/*.deb "$0"`, dir))
	})
	return filepath.Join(dir, "usr", "bin", "promtool"), err
}

// Browser finds Chromium or Chrome. For root, it installs a missing one.
func Browser(ctx context.Context) (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	if os.Geteuid() != 0 {
		return "", errors.New("install Chromium or Google Chrome, as with: sudo apt-get install chromium")
	}
	fmt.Fprintln(os.Stderr, "Installing chromium (first use only)")
	if err := apt(ctx, "", "install", "--yes", "--no-install-recommends", "chromium"); err != nil {
		return "", fmt.Errorf("install Chromium or Google Chrome: %w", err)
	}
	return exec.LookPath("chromium")
}

// refreshPackageLists matters on a new machine, which has none. If it fails, the next command says what is missing.
var refreshPackageLists = sync.OnceFunc(func() {
	if os.Geteuid() == 0 {
		_ = run(exec.Command("apt-get", "update"))
	}
})

func apt(ctx context.Context, dir string, args ...string) error {
	refreshPackageLists()
	cmd := exec.CommandContext(ctx, "apt-get", append([]string{"-o", "DPkg::Lock::Timeout=300"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	return run(cmd)
}
