package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// This folder comes first on the program's PATH. It holds a link to this binary under each launcher's name.
const standInsFolder = "feedtune-launchers"

// stoppedFile says why a part of the program was stopped. The agent writes it too.
const stoppedFile = "stopped"

func init() {
	path := filepath.SplitList(os.Getenv("PATH"))
	isOurs := func(dir string) bool { return filepath.Base(dir) == standInsFolder }
	place := slices.IndexFunc(path, isOurs)
	if place < 0 {
		return
	}
	dir, name := path[place], filepath.Base(os.Args[0])
	if link, err := os.Lstat(filepath.Join(dir, name)); err != nil || link.IsDir() {
		return
	}
	err := refuseLauncher(os.Args)
	if err != nil {
		// Stderr says it too.
		_ = os.WriteFile(filepath.Join(filepath.Dir(dir), stoppedFile), []byte(err.Error()), 0o600)
	} else {
		err = becomeReal(name, slices.DeleteFunc(path, isOurs))
	}
	fmt.Fprintln(os.Stderr, "feedtune:", err)
	os.Exit(1)
}

func becomeReal(name string, path []string) error {
	environment := os.Environ()
	if err := os.Setenv("PATH", strings.Join(path, ":")); err != nil {
		return err
	}
	program, err := exec.LookPath(name)
	if err != nil {
		return err
	}
	// Open MPI finds its own files through the name that it was started by.
	return syscall.Exec(program, append([]string{program}, os.Args[1:]...), environment)
}

// makeStandIns covers the launchers that this machine has.
func (s *Sandbox) makeStandIns() error {
	self, err := os.Executable()
	dir := filepath.Join(s.Dir, standInsFolder)
	err = errors.Join(err, os.Mkdir(dir, 0o700))
	for _, l := range slices.Concat(launchers, uploaders) {
		for name := range strings.FieldsSeq(l.names) {
			if _, absent := exec.LookPath(name); absent == nil {
				err = errors.Join(err, os.Symlink(self, filepath.Join(dir, name)))
			}
		}
	}
	return err
}

// Stopped returns why a part of the last command was kept from running outside the protection, or nil.
func (s *Sandbox) Stopped() error {
	if reason, _ := os.ReadFile(filepath.Join(s.Dir, stoppedFile)); len(reason) > 0 {
		return errors.New(string(reason))
	}
	return nil
}
