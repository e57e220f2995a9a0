package reload

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"tailrace/internal/config"
)

const (
	pollEvery = 500 * time.Millisecond
	// settle is how long a changed file must stay as it is, since the first half of one is often valid too.
	settle = 2 * time.Second
	// settleIfCut is that time for a file which looks as if its writer had not finished.
	settleIfCut = 10 * time.Second
)

// contents is the outcome of one reading of a file.
type contents struct {
	text []byte
	err  error
}

func (c contents) equal(other contents) bool {
	return bytes.Equal(c.text, other.text) && fmt.Sprint(c.err) == fmt.Sprint(other.err)
}

// looksCut reports whether the text is only the start of an earlier one, or has lost the line break at its end.
func (c contents) looksCut(earlier contents) bool {
	newline := []byte("\n")
	return c.err == nil && (bytes.HasPrefix(earlier.text, c.text) || bytes.HasSuffix(earlier.text, newline) && !bytes.HasSuffix(c.text, newline))
}

// file follows a settings file by reading it again and again. Unlike notifications, that
// sees every way to replace one: in place, by a rename, or by a symbolic link that Kubernetes swaps.
type file struct {
	path    string   // "" where there is nothing to read again
	taken   contents // what await last returned
	latest  contents
	changed time.Time // when latest was first seen
}

func newFile(path string, text []byte) *file {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe gives its text once
		path = ""
	}
	return &file{path: path, taken: contents{text: text}, latest: contents{text: text}}
}

// await returns when the file has changed and settled, at a signal, or at a retry. forced is false for the first of those.
func (f *file) await(ctx context.Context, signals <-chan os.Signal, retry <-chan time.Time) (_ contents, forced bool) {
	for {
		select {
		case <-ctx.Done():
			return f.taken, false
		case <-signals:
			f.read()
			f.taken = f.latest
			return f.taken, true
		case <-retry:
			if f.read(); f.latest.equal(f.taken) {
				return f.taken, true
			}
			retry = time.After(pollEvery)
		case <-time.After(pollEvery):
		}
		if f.read(); f.settled() {
			f.taken = f.latest
			return f.taken, false
		}
	}
}

func (f *file) read() {
	if f.path == "" {
		return
	}
	var now contents
	if now.text, now.err = config.ReadFile(f.path); !now.equal(f.latest) {
		f.latest, f.changed = now, time.Now()
	}
}

func (f *file) settled() bool {
	wait := settle
	if f.latest.looksCut(f.taken) {
		wait = settleIfCut
	}
	return !f.latest.equal(f.taken) && time.Since(f.changed) >= wait
}
