package sweep

import (
	"fmt"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runOnCores runs cmd on the first of the cores that this process may use, or with 0 on all.
// cmd gets the signal stop if this process dies.
func runOnCores(cmd *exec.Cmd, cores int, stop syscall.Signal) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: stop}
	result := make(chan error)
	go func() {
		// A child inherits its thread's cores. Never unlocked, the thread ends with this goroutine.
		runtime.LockOSThread()
		err := confine(cores)
		if err == nil {
			err = cmd.Run()
		}
		result <- err
	}()
	return <-result
}

func confine(cores int) error {
	if cores == 0 {
		return nil
	}
	var allowed, chosen unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return fmt.Errorf("cannot read the affinity: %w; leave cores out of the matrix", err)
	}
	if cores > allowed.Count() {
		return fmt.Errorf("it asks for %d cores, and there are %d; lower cores in the matrix", cores, allowed.Count())
	}
	for core := 0; chosen.Count() < cores; core++ {
		if allowed.IsSet(core) {
			chosen.Set(core)
		}
	}
	return unix.SchedSetaffinity(0, &chosen)
}
