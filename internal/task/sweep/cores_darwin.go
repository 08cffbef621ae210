package sweep

import (
	"errors"
	"os/exec"
	"syscall"
)

func runOnCores(cmd *exec.Cmd, cores int, _ syscall.Signal) error {
	if cores > 0 {
		return errors.New("macOS cannot confine a process to some cores; leave cores out of the matrix")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Run()
}
