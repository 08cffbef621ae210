package sandbox

import (
	"errors"
	"os/exec"
)

func throughHelper(*exec.Cmd, bool) error { return errors.New("it needs Linux") }
