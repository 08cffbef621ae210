// Package child runs users' programs so that none of their processes is left behind.
package child

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

// A Process is a running program, in a process group of its own.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	output *outputTail
	killed sync.Once
}

// Start starts cmd, and takes over its stdout and stderr. echo, if set, gets
// their lines with secrets masked, and onLine gets each as it is.
func Start(cmd *exec.Cmd, echo io.Writer, onLine func(string)) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{}), output: &outputTail{echo: echo, onLine: onLine}}
	cmd.Stdout, cmd.Stderr = p.output, p.output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// Ctrl-C then reaches feedtune alone, and one signal reaches all the workers.
	cmd.SysProcAttr.Setpgid = true
	cmd.WaitDelay = 200 * time.Millisecond // orphaned workers keep the output open
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // the status is read from ProcessState
		p.output.flush()
		close(p.exited)
	}()
	return p, nil
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended and its output has been read.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// State returns how the process ended. It is valid after Exited or Kill.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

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
		// The group goes first, so that no shell in it moves on to its next command.
		for _, target := range append(append([]int{-p.Pid()}, p.descendants()...), strays...) {
			_ = syscall.Kill(target, syscall.SIGKILL) // most have ended already
		}
		<-p.exited
	})
}

var outOfMemory = regexp.MustCompile(`OutOfMemoryError|CUDA out of memory|\bMemoryError`)

// Failure explains an unwanted end from the last output. It is valid after Exited or Kill.
func (p *Process) Failure(message, remedy string) *probe.Failure {
	failure := &probe.Failure{Code: probe.Crashed, Message: message, Detail: p.output.String(), Remedy: remedy}
	if outOfMemory.MatchString(failure.Detail) {
		failure.Code, failure.Message = probe.OutOfMemory, message+": out of memory"
		failure.Remedy = "Search smaller batches, or shallower queues."
	}
	return failure
}
