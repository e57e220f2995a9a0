package stack

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Build compiles the product into the file at path.
func Build(ctx context.Context, path string, flags ...string) error {
	args := slices.Concat([]string{"build", "-buildvcs=false", "-o", path}, flags, []string{"tailrace/cmd/tailrace"})
	return run(exec.CommandContext(ctx, "go", args...))
}

// Environment returns this process's environment with exactly these settings of
// the product, each NAME=value without the prefix. The last of a name wins, and
// a bare NAME unsets it.
func Environment(settings ...string) []string {
	const prefix = "TAILRACE_"
	without := func(env []string, start string) []string {
		return slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, start) })
	}
	env := without(os.Environ(), prefix)
	for _, setting := range settings {
		name, _, set := strings.Cut(setting, "=")
		env = without(env, prefix+name+"=")
		if set {
			env = append(env, prefix+setting)
		}
	}
	return env
}

// Answers returns a check that a URL answers 200.
func Answers(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		status, body, err := Request(ctx, http.MethodGet, url, "", nil)
		if err == nil && status != http.StatusOK {
			return fmt.Errorf("%s answers %d: %s", url, status, body)
		}
		return err
	}
}

// Request makes one HTTP request and returns the reply's status and body.
func Request(ctx context.Context, method, url, body string, header http.Header) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Close = true
	maps.Copy(request.Header, header)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text), err
}

// Product prepares a run of the binary that keeps its output in dir, and
// returns the URL of its HTTP server, which gets a free port. Start waits for /readyz.
func Product(binary, dir string, settings []string, args ...string) (*Process, string) {
	address := FreeAddress()
	base, url := filepath.Join(dir, "tailrace-"+strings.TrimPrefix(address, "127.0.0.1:")), "http://"+address
	return &Process{
		Command: append([]string{binary}, args...),
		Env:     Environment(append([]string{"HTTP=" + address}, settings...)...),
		LogFile: base + ".log",
		OutFile: base + ".out",
		Ready:   Answers(url + "/readyz"),
	}, url
}
