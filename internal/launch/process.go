// Package launch builds and runs real programs for tests and benchmarks:
// feedgate itself, nats-server, and the tools that read the shipped files.
package launch

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience is how long a test waits before it fails. Only a failure takes this long.
const Patience = 90 * time.Second

// A Process is a program that was started. Its methods are safe to call after it has exited.
type Process struct {
	// Stdout and Stderr collect the outputs that the command did not send elsewhere.
	Stdout, Stderr Buffer

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts cmd. The caller must end it with [Process.Kill] or [Process.Stop].
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.Stderr
	}
	// A child of the program may outlive it, and keep its outputs open.
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	return p, nil
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is what the program has printed so far: its stdout, then its stderr.
func (p *Process) Output() string { return p.Stdout.String() + p.Stderr.String() }

// Exited is closed when the program has ended and its output is complete.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Signal sends a signal, such as SIGSTOP.
func (p *Process) Signal(sig os.Signal) {
	_ = p.cmd.Process.Signal(sig) // it may have exited
}

// Wait returns how the program ended. It kills one that outlasts [Patience].
func (p *Process) Wait() *os.ProcessState {
	timeout := time.AfterFunc(Patience, func() { p.Signal(os.Kill) })
	defer timeout.Stop()
	<-p.exited
	return p.cmd.ProcessState
}

// Kill is kill -9. It returns when the program has ended.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	p.Wait()
}

// Stop sends SIGTERM, and returns when the program has ended.
func (p *Process) Stop() {
	p.Signal(syscall.SIGTERM)
	p.Wait()
}

// A Buffer is text that one goroutine may read while another writes.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
