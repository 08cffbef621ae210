// Package child runs users' programs so that none of their processes, shared
// memory or temporary files is left behind, even if feedtune is killed.
package child

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// Options are the arguments of Start.
type Options struct {
	// Scratch is where the program notes what it creates.
	Scratch *Scratch
	// Echo, if set, gets the program's lines with secrets masked, and OnLine gets each as it is.
	Echo   io.Writer
	OnLine func(string)
	// Grace is how long the program may take to leave by itself, if feedtune dies.
	Grace time.Duration
}

// A Process is a running program, in a process group of its own.
type Process struct {
	pid     int
	state   State
	scratch *Scratch
	exited  chan struct{}
	output  *outputTail
	forget  func()
	line    lifeline
	killed  sync.Once
}

// A State is how a process ended.
type State interface {
	fmt.Stringer
	Success() bool
}

func newProcess(options Options) *Process {
	return &Process{
		scratch: options.Scratch, exited: make(chan struct{}),
		output: &outputTail{echo: options.Echo, onLine: options.OnLine},
	}
}

// outputGrace is how long an ended program's output is waited for, which orphaned workers keep open.
const outputGrace = 200 * time.Millisecond

// Start starts cmd, and takes over its stdout and stderr.
func Start(cmd *exec.Cmd, options Options) (*Process, error) {
	p := newProcess(options)
	cmd.Stdout, cmd.Stderr = p.output, p.output
	cmd.Env = append(cmd.Environ(), scratchVariable+"="+options.Scratch.Dir)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// Ctrl-C then reaches feedtune alone, and one signal reaches all the workers.
	cmd.SysProcAttr.Setpgid = true
	cmd.WaitDelay = outputGrace
	p.line = options.Scratch.attachLifeline(cmd)
	if err := cmd.Start(); err != nil {
		p.line.release()
		return nil, err
	}
	p.follow(cmd.Process.Pid, options, func() State {
		_ = cmd.Wait() // the status is read from ProcessState
		return cmd.ProcessState
	})
	return p, nil
}

func (p *Process) follow(pid int, options Options, wait func() State) {
	p.pid = pid
	p.line.arm(pid)
	p.forget = entrust(cleanupTarget{
		Leader: pid, Grace: options.Grace, Lifeline: filepath.Join(options.Scratch.Dir, lifelineFile),
	})
	offerToOOMKiller(pid)
	go func() {
		p.state = wait()
		p.output.flush()
		close(p.exited)
	}()
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.pid }

// Exited is closed once the process has ended and its output has been read.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// State returns how the process ended. It is valid after Exited or Kill.
func (p *Process) State() State { return p.state }

// Awaiter notes the process's descendants, which its exit would hide. The function
// that it returns gives the process some time to exit, and then kills what is left.
func (p *Process) Awaiter(grace time.Duration) func() {
	strays := p.descendants()
	return func() {
		select {
		case <-p.exited:
		case <-time.After(grace):
		}
		p.kill(strays)
	}
}

// Terminate asks the process's group to end, and kills what is left after grace.
func (p *Process) Terminate(grace time.Duration) {
	await := p.Awaiter(grace)
	_ = syscall.Kill(-p.Pid(), syscall.SIGTERM) // it may have ended
	await()
}

// Kill ends the process, its group, and descendants that have left the group.
func (p *Process) Kill() { p.kill(nil) }

func (p *Process) descendants() []int {
	select {
	case <-p.exited:
		return nil
	default:
		return host.Descendants(p.Pid())
	}
}

func (p *Process) kill(strays []int) {
	p.killed.Do(func() {
		killed := killTree(p.Pid(), append(strays, p.descendants()...))
		<-p.exited
		p.scratch.noteProcesses(killed)
		p.line.release()
		p.forget()
	})
}

// ForgetOutput drops what the process has printed, which says nothing about its next trial.
func (p *Process) ForgetOutput() { p.output.reset() }

// Output returns the end of what the process has printed, with secrets masked.
func (p *Process) Output() string { return p.output.String() }

// Failure explains an unwanted end from the last output. It is valid after Exited or Kill.
func (p *Process) Failure(message, remedy string) *probe.Failure {
	return &probe.Failure{Code: probe.Crashed, Message: message, Detail: p.Output(), Remedy: remedy}
}
