// Package become replaces this process by a program, which then cannot tell that a shell did not start it.
package become

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// defaultPath is searched where PATH is not set.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// Program runs a command in this process, with variables added to the environment or replacing those in it.
// It returns only if the program could not be started. Signals then have the actions that this process began with.
func Program(arguments, variables []string) error {
	environment := append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(variables, func(ours string) bool { return strings.HasPrefix(ours, name+"=") })
	}), variables...)
	program, err := Find(arguments[0])
	if err != nil {
		return err
	}
	runtime.LockOSThread() // the signal mask belongs to a thread
	restoreInherited()
	err = syscall.Exec(program, arguments, environment) // this restores the limit on open files
	if errors.Is(err, syscall.ENOEXEC) {
		shell := shellForScripts()
		err = syscall.Exec(shell, append([]string{shell, program}, arguments[1:]...), environment)
	}
	return err
}

// Find is exec.LookPath by a shell's rules, which allow relative folders on PATH.
func Find(name string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(name)
	}
	path, isSet := os.LookupEnv("PATH")
	if !isSet {
		path = defaultPath
	}
	for dir := range strings.SplitSeq(path, string(filepath.ListSeparator)) {
		if dir == "" {
			dir = "."
		}
		if program, err := exec.LookPath(strings.TrimSuffix(dir, "/") + "/" + name); err == nil {
			return program, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// shellForScripts runs a script without a shebang. A shell would run it itself, and Bash also reads scripts for sh.
func shellForScripts() string {
	if bash, err := Find("bash"); err == nil {
		return bash
	}
	return "/bin/sh"
}
