// Package pythonhook makes every Python under a command load the agent as its sitecustomize.
package pythonhook

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/python"
)

// A wrapper that sets PYTHONPATH drops the hook. These two put it back.
var (
	//go:embed starter.sh
	starter string
	//go:embed trap.bash
	trap string
)

// starters are the programs through which a wrapper starts Python.
var starters = strings.Fields("python python3 python3.9 python3.10 python3.11 python3.12 python3.13 python3.14 " +
	"torchrun accelerate deepspeed fabric uv poetry pixi")

// Sources returns the agent's files as one JSON object.
func Sources() ([]byte, error) {
	sources := map[string]string{}
	err := fs.WalkDir(python.Agent, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var text []byte
			text, err = python.Agent.ReadFile(name)
			sources[name] = string(text)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(sources)
}

// Environment returns the variables that load the hook. Its files go to the user's
// cache, since a job needs them for days, and other nodes may see that folder.
func Environment() ([]string, error) {
	cache, err := os.UserCacheDir()
	var environment []string
	if err == nil {
		environment, err = EnvironmentIn(filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), cache), "feedtune"))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the hook for Python: %w; set XDG_CACHE_HOME to a folder that you may write to", err)
	}
	return environment, nil
}

// EnvironmentIn is Environment with the files under parent.
func EnvironmentIn(parent string) ([]string, error) {
	sources, err := Sources()
	if err != nil {
		return nil, err
	}
	// A stand-in for a program that is absent would mislead `command -v`.
	present := slices.DeleteFunc(slices.Clone(starters), func(name string) bool {
		_, err := exec.LookPath(name)
		return err != nil
	})
	dir := filepath.Join(parent, fmt.Sprintf("agent-%.8x", sha256.Sum256(fmt.Append(sources, starter, trap, present))))
	if err := unpack(dir, present); err != nil {
		return nil, err
	}
	environment := []string{prepend("PYTHONPATH", dir), "BASH_ENV=" + filepath.Join(dir, "trap.bash")}
	if own := os.Getenv("BASH_ENV"); own != "" && filepath.Base(own) != "trap.bash" {
		environment = append(environment, "_FEEDTUNE_BASH_ENV="+own)
	}
	return environment, nil
}

// Path returns the PATH for a command that runs under the hook's environment. For a wrapper it begins with the
// stand-ins. Python gets none, since it looks for itself on PATH to find its environment.
func Path(command string, environment []string) string {
	for _, variable := range environment {
		if trap, found := strings.CutPrefix(variable, "BASH_ENV="); found && !strings.HasPrefix(filepath.Base(command), "python") {
			return filepath.Join(filepath.Dir(trap), "bin") + ":" + os.Getenv("PATH")
		}
	}
	return os.Getenv("PATH")
}

// prepend returns a variable that is a list of folders, with dir in front.
func prepend(variable, dir string) string {
	return strings.TrimSuffix(variable+"="+dir+":"+os.Getenv(variable), ":")
}

// Unpack puts the agent's files into dir, unless they are there.
func Unpack(dir string) error { return unpack(dir, nil) }

// unpack renames a whole copy into place, because the ranks of a job may all do this at once.
func unpack(dir string, programs []string) error {
	if _, err := os.Stat(filepath.Join(dir, "sitecustomize.py")); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	whole := filepath.Join(partial, "agent")
	err = errors.Join(os.CopyFS(whole, python.Agent), os.Mkdir(filepath.Join(whole, "bin"), 0o750), os.WriteFile(filepath.Join(whole, "trap.bash"), []byte(trap), 0o640))
	for _, name := range programs {
		err = errors.Join(err, os.WriteFile(filepath.Join(whole, "bin", name), []byte(starter), 0o750))
	}
	if err != nil {
		return err
	}
	if err := os.Rename(whole, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
