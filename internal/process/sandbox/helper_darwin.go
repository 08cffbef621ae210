package sandbox

import (
	"errors"
	"os"
	"os/exec"
)

func throughHelper(*exec.Cmd, bool) error { return errors.New("it needs Linux") }

func writeRules(policy) (*os.File, error) { return nil, errors.New("it needs Linux") }

type supervisor struct{}

func startSupervisor(policy) (*supervisor, error) { return nil, errors.New("it needs Linux") }

func (*supervisor) close() {}

func filterOf(policy) []byte { return nil }

func needsLockedMemory() bool { return false }
