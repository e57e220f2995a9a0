package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// startTimeout is generous because many servers may boot at once on few cores.
const startTimeout = 3 * time.Minute

// Process is a program that can be ended and started again.
type Process struct {
	Command []string
	Env     []string // nil inherits the environment
	LogFile string   // standard output and error of every run
	OutFile string   // where set, takes standard output instead
	// Ready returns nil once the program accepts work.
	Ready func(context.Context) error

	latest atomic.Pointer[execution]
}

type execution struct {
	cmd    *exec.Cmd
	exited chan struct{} // closed once cmd.ProcessState is set
}

// Start runs the program and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return err
	}
	return p.Await(ctx, p.Ready)
}

// Launch runs the program without waiting for it to be ready.
func (p *Process) Launch() error {
	if p.latest.Load() != nil && p.Running() {
		return fmt.Errorf("%s is already running", p.name())
	}
	log, err := openLog(p.LogFile)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Env = p.Env
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = childAttributes()
	if p.OutFile != "" {
		out, err := openLog(p.OutFile)
		if err != nil {
			return err
		}
		defer out.Close()
		cmd.Stdout = out
	}
	return p.execute(cmd)
}

func (p *Process) execute(cmd *exec.Cmd) error {
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel signals the child when the thread that forked it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait()
		close(exited)
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.name(), err)
	}
	p.latest.Store(&execution{cmd: cmd, exited: exited})
	return nil
}

// Await polls until check passes, and gives up at once if the program exits.
func (p *Process) Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-p.Exited():
			err = errors.New(p.State().String())
		case <-ctx.Done():
			err = errors.Join(ctx.Err(), err)
		}
		return fmt.Errorf("wait for %s: %w\n%s", p.name(), err, p.LogTail(30))
	}
}

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() {
	if p.latest.Load() != nil {
		p.Signal(syscall.SIGKILL)
		<-p.Exited()
	}
}

// Stop sends SIGTERM and waits for the exit, which it forces after a minute.
func (p *Process) Stop() {
	p.Signal(syscall.SIGTERM)
	p.Resume()
	select {
	case <-p.Exited():
	case <-time.After(time.Minute):
		p.Kill()
	}
}

// Pause freezes the program: its connections stay open and nothing answers.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Signal does nothing to a program that has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.latest.Load().cmd.Process.Signal(signal) }

// Exited is closed when the latest run has ended.
func (p *Process) Exited() <-chan struct{} { return p.latest.Load().exited }

// Running reports whether the latest run goes on.
func (p *Process) Running() bool {
	select {
	case <-p.Exited():
		return false
	default:
		return true
	}
}

// State waits for the latest run to end and tells how it did.
func (p *Process) State() *os.ProcessState {
	<-p.Exited()
	return p.latest.Load().cmd.ProcessState
}

// PID is the process id of the latest run.
func (p *Process) PID() int { return p.latest.Load().cmd.Process.Pid }

// Log returns what the program has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogFile)
	return string(text)
}

// LogTail returns the end of Log.
func (p *Process) LogTail(lines int) string { return lastLines(p.Log(), lines) }

func (p *Process) name() string { return strings.TrimSuffix(filepath.Base(p.LogFile), ".log") }

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

// TempDir makes a directory that is named for this process. It first deletes
// those of this package's processes that died before they could clean up.
func TempDir() (string, error) {
	const prefix = "tailrace-stack-"
	others, _ := filepath.Glob(filepath.Join(os.TempDir(), prefix+"*"))
	for _, dir := range others {
		owner, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(dir), prefix), "-")
		if pid, err := strconv.Atoi(owner); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = os.RemoveAll(dir)
		}
	}
	return os.MkdirTemp("", fmt.Sprint(prefix, os.Getpid(), "-"))
}
