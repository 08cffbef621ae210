// Package pythonhook makes every Python under a command load the agent as its sitecustomize.
package pythonhook

import (
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/feedtune/feedtune/python"
)

// trap puts the hook back where a Bash script has replaced PYTHONPATH.
//
//go:embed trap.bash
var trap string

const trapFile = "trap.bash"

func agentFiles() (map[string]string, error) {
	files := map[string]string{}
	err := fs.WalkDir(python.Agent, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var text []byte
			text, err = python.Agent.ReadFile(name)
			files[name] = string(text)
		}
		return err
	})
	return files, err
}

// Sources returns the agent's files as one JSON object.
func Sources() ([]byte, error) {
	files, err := agentFiles()
	if err != nil {
		return nil, err
	}
	return json.Marshal(files)
}

// Unpack puts the agent's files into dir, unless they are there.
func Unpack(dir string) error {
	files, err := agentFiles()
	if err != nil {
		return err
	}
	return writeFiles(dir, files)
}

// Environment returns the variables that load the hook. Its files go to the user's cache, since a job needs
// them for days, and other nodes may see that folder. Failing that, they go to a private temporary folder.
func Environment() ([]string, error) {
	var first error
	for _, place := range places {
		parent, err := place()
		if err == nil {
			var environment []string
			if environment, err = EnvironmentIn(parent); err == nil {
				return environment, nil
			}
		}
		if first == nil {
			first = err
		}
	}
	return nil, fmt.Errorf("cannot write the hook for Python: %w; "+
		"set XDG_CACHE_HOME to a folder that you may write to", first)
}

// EnvironmentIn is Environment with the files under parent.
func EnvironmentIn(parent string) ([]string, error) {
	// A colon would split PYTHONPATH, and Bash expands BASH_ENV.
	if !filepath.IsAbs(parent) || strings.ContainsAny(parent, ":$`\\") {
		return nil, fmt.Errorf("the path %s is relative, or has one of the characters : $ ` \\", parent)
	}
	files, err := agentFiles()
	self, selfErr := os.Executable()
	if err = errors.Join(err, selfErr); err != nil {
		return nil, err
	}
	files[trapFile] = trap
	names := presentStandIns()
	dir := filepath.Join(parent, fmt.Sprintf("agent-%.8x", sha256.Sum256(fmt.Append(nil, files, self, names))))
	if err := writeFiles(dir, files); err != nil {
		return nil, err
	}
	if err := writeLinks(filepath.Join(dir, standInsFolder), names, self); err != nil {
		return nil, err
	}
	environment := []string{
		"PYTHONPATH=" + withHook(dir), "BASH_ENV=" + filepath.Join(dir, trapFile), folderVariable + "=" + dir,
	}
	if own := os.Getenv("BASH_ENV"); own != "" && filepath.Base(own) != trapFile {
		environment = append(environment, "_FEEDTUNE_BASH_ENV="+own)
	}
	return environment, nil
}

// withHook returns this process's PYTHONPATH with the hook's folder in front.
func withHook(dir string) string {
	switch path := os.Getenv("PYTHONPATH"); {
	case path == "":
		return dir
	case strings.HasPrefix(path+":", dir+":"):
		return path
	default:
		return dir + ":" + path
	}
}

// Path returns the PATH for a command that runs under the hook's environment.
// It begins with the stand-ins only for a wrapper that would lose the hook without them.
func Path(command, environment []string) string {
	if dir := folderOf(environment); dir != "" && needsStandIns(command) {
		return filepath.Join(dir, standInsFolder) + ":" + os.Getenv("PATH")
	}
	return os.Getenv("PATH")
}

// folderOf returns the hook's folder, or "" for an environment without the hook.
func folderOf(environment []string) string {
	for _, variable := range environment {
		if dir, is := strings.CutPrefix(variable, folderVariable+"="); is {
			return dir
		}
	}
	return ""
}
