package child

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/feedtune/feedtune/internal/host"
)

// killTree kills a process group, and the strays that have left it. It returns their ids.
//
// It spares the helpers that Python and PyTorch start to remove shared memory
// after a crash. They end by themselves once all the others have.
func killTree(leader int, strays []int) []int {
	send(syscall.SIGSTOP, -leader) // so that no shell moves on to its next command
	members := slices.Concat(strays, host.Group(leader))
	cleaners := slices.DeleteFunc(slices.Clone(members), func(pid int) bool { return !isCleaner(pid) })
	members = slices.DeleteFunc(members, func(pid int) bool { return slices.Contains(cleaners, pid) })
	if len(cleaners) == 0 {
		send(syscall.SIGKILL, -leader)
	}
	// The leader goes last: a group that loses it while a member is stopped gets SIGHUP.
	send(syscall.SIGCONT, cleaners...)
	followers := slices.DeleteFunc(slices.Clone(members), func(pid int) bool { return pid == leader })
	if send(syscall.SIGKILL, followers...); len(followers) < len(members) {
		send(syscall.SIGKILL, leader)
	}
	return members
}

func send(signal syscall.Signal, targets ...int) {
	for _, target := range targets {
		_ = syscall.Kill(target, signal) // most have ended already
	}
}

func isCleaner(pid int) bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	program, _, _ := bytes.Cut(command, []byte{0})
	return bytes.HasSuffix(program, []byte("/torch_shm_manager")) ||
		bytes.Contains(command, []byte("\x00-c\x00from multiprocessing.resource_tracker import main"))
}

// offerToOOMKiller makes a probe the kernel's first choice, should it outrun the watchdog.
func offerToOOMKiller(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0) // only Linux has it
}
