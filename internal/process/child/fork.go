package child

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// An exitCode is negative for a signal.
type exitCode int

func (c exitCode) Success() bool { return c == 0 }

func (c exitCode) String() string {
	if c < 0 {
		return "signal: " + syscall.Signal(-c).String()
	}
	return fmt.Sprint("exit status ", int(c))
}

// Fork has the program at the other end of a socket make a copy of itself, in a process group of its own.
//
// That program is sent the message as JSON, with a pipe for the copy's output and then the files.
// It answers with a line for the copy's id, and later with one for its exit code.
func Fork(socket *os.File, message any, files []*os.File, options Options) (*Process, error) {
	text, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	output, writing, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	descriptors := []int{int(writing.Fd())}
	for _, file := range files {
		descriptors = append(descriptors, int(file.Fd()))
	}
	err = syscall.Sendmsg(int(socket.Fd()), text, syscall.UnixRights(descriptors...), nil, 0)
	var pid int
	if err = errors.Join(err, writing.Close()); err == nil {
		_, err = fmt.Fscanln(socket, &pid)
	}
	if err != nil || pid <= 1 {
		return nil, errors.Join(errors.New("the calling process made no copy of itself"), err, output.Close())
	}
	p, copied := newProcess(options), make(chan struct{})
	go func() {
		_, _ = io.Copy(p.output, output) // it ends with the deadline at the latest
		close(copied)
	}()
	p.follow(pid, options, func() State {
		code := -exitCode(syscall.SIGKILL) // unless the caller lives to say
		_, _ = fmt.Fscanln(socket, &code)
		_ = output.SetReadDeadline(time.Now().Add(outputGrace))
		<-copied
		_ = output.Close()
		return code
	})
	return p, nil
}
