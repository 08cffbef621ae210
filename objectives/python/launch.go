package python

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	launcher     = regexp.MustCompile(`(^|/)(torchrun|torch\.distributed\.(run|launch)|accelerate([.-]\S+)?|deepspeed|fabric)$`)
	launchersEnd = regexp.MustCompile(`\.(py|sh)$|^(-m|--module|--no[_-]python)$`)
	severalNodes = regexp.MustCompile(` --(nnodes|num[_-]machines|num[_-]nodes)[ =](\d+:)?([2-9]|\d\d)`)
)

// launcherFlags returns the words between each launcher and its script. Those after it are the script's own.
func launcherFlags(command []string) string {
	flags, inLauncher, previous := "", false, ""
	for word := range strings.FieldsSeq(strings.Join(command, " ")) { // a shell's script is one argument
		isValue := strings.HasPrefix(previous, "--") && !strings.Contains(previous, "=") // as in --strategy deepspeed
		inLauncher = inLauncher && !launchersEnd.MatchString(word) || !isValue && launcher.MatchString(word)
		if inLauncher {
			flags += " " + word
		}
		previous = word
	}
	return flags
}

func checkLaunch(command []string) error {
	if len(command) == 0 {
		return errors.New("there is no command after --; give the one that starts your training")
	}
	if severalNodes.MatchString(launcherFlags(command)) {
		return errors.New("this launch spans several nodes; tune on one of them, with all of its ranks, and use the result on each")
	}
	return nil
}

// isPython reports whether a program is an interpreter, or a script for one.
func isPython(name string) bool {
	path, err := exec.LookPath(name)
	if err != nil || strings.HasPrefix(filepath.Base(path), "python") {
		return true // a missing program is reported when it is started
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 256)
	n, _ := file.Read(start)
	first, _, _ := bytes.Cut(start[:n], []byte("\n"))
	return bytes.HasPrefix(first, []byte("#!")) && bytes.Contains(first, []byte("python"))
}
