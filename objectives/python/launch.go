package python

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/feedtune/feedtune/probe"
)

var severalNodes = regexp.MustCompile(` --(nnodes|num[_-]machines|num[_-]nodes)[ =](\d+:)?([2-9]|\d\d)`)

func checkLaunch(command []string) error {
	if len(command) == 0 {
		return errors.New("there is no command after --; give the one that starts your training")
	}
	if severalNodes.MatchString(strings.Join(command, " ")) {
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

// ApplyEnvironment returns the variables under which a script runs with config on
// the loader that was found, and on no other.
func ApplyEnvironment(found Found, config probe.Config) ([]string, error) {
	return hookEnvironment(map[string]any{"mode": "run", "found": found, "config": config})
}

// Changed reports whether the script's file is no longer the one that was tuned.
func (f Found) Changed() bool {
	text, err := os.ReadFile(f.File)
	return f.Digest != "" && (err != nil || fmt.Sprintf("%x", sha256.Sum256(text)) != f.Digest)
}
