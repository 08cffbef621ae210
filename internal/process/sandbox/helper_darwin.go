package sandbox

import (
	"errors"
	"os/exec"
)

func throughHelper(*exec.Cmd, string) error { return errors.New("it needs Linux") }
