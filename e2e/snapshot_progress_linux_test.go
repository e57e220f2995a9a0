//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"tailrace/e2e/harness"
)

func TestLongSnapshotShowsItsProgress(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	snapshotFill(s, "orders", 3000, snapshotNumbered(0))
	bridge := s.Run("SNAPSHOT_RATE=10")

	screen, terminal := openTerminal(t)
	waiting := exec.CommandContext(t.Context(), harness.Binary(t), "snapshot", "--wait", s.NS("orders"))
	waiting.Env, waiting.Stderr = bridge.Env, terminal
	harness.Must(t, waiting.Start())
	t.Cleanup(func() { _ = waiting.Wait() })
	harness.Must(t, screen.SetReadDeadline(time.Now().Add(harness.Patience)))
	bar := regexp.MustCompile(`% \|.{20}\| \( *\d+/3000\).* copying, \d+/s, [\dhm]+s left`)
	for frames, frame := bufio.NewReader(screen), ""; !bar.MatchString(frame); {
		next, err := frames.ReadString('\r')
		if err != nil {
			t.Fatalf("no bar with a rate and the time left, after %q: %v", frame, err)
		}
		frame = next
	}

	var line struct {
		Done, Total, PerSecond int
		Left                   string
	}
	harness.Must(t, json.Unmarshal([]byte(bridge.AwaitLog(`"msg":"copying"`, `s"}`)), &line))
	if left, _ := time.ParseDuration(line.Left); line.Done == 0 || line.Total != 3000 || line.PerSecond > 15 || left < 2*time.Minute {
		t.Fatalf("at 10 documents a second it logs %+v", line)
	}
}

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	raw, err := screen.SyscallConn() // Fd would make reads block past their deadline
	harness.Must(t, err)
	var number uint32
	harness.Must(t, raw.Control(func(descriptor uintptr) {
		for _, request := range []uintptr{syscall.TIOCSPTLCK, syscall.TIOCGPTN} { // unlock with 0, then ask
			if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, descriptor, request, uintptr(unsafe.Pointer(&number))); errno != 0 {
				t.Fatal(errno)
			}
		}
	}))
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	return screen, terminal
}
