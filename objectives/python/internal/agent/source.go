package agent

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/python"
)

// sourcesAsJSON returns the agent's files as one JSON object.
func sourcesAsJSON() ([]byte, error) {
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

// Spawn starts a factory's agent, which reads its own source from a pipe, as a further rank.
func (r *Ranks) Spawn(interpreter string, environment []string, options child.Options) (*child.Process, error) {
	sources, err := sourcesAsJSON()
	commandsIn, commandsOut, err1 := os.Pipe()
	eventsIn, eventsOut, err2 := os.Pipe()
	sourcesIn, sourcesOut, err3 := os.Pipe()
	cmd := exec.Command(interpreter, "-u", "-c", python.Boot) //nolint:noctx // Kill ends the whole group
	cmd.Env = append(os.Environ(), environment...)
	cmd.ExtraFiles = []*os.File{commandsIn, eventsOut, sourcesIn}
	var process *child.Process
	if err = errors.Join(err, err1, err2, err3); err == nil {
		process, err = child.Start(cmd, options)
	}
	closeAll(cmd.ExtraFiles...)
	if err != nil {
		closeAll(commandsOut, eventsIn, sourcesOut)
		return nil, fmt.Errorf("cannot start Python: %w; name a working interpreter with --python", err)
	}
	go func() {
		_, _ = sourcesOut.Write(sources) // if this fails the process has died, which the next reading reports
		closeAll(sourcesOut)
	}()
	r.add(commandsOut, eventsIn)
	return process, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // pipes hold nothing that could be lost
	}
}

// HookEnvironment makes every Python under a command load the agent as its
// sitecustomize. The files go to the user's cache, since a job needs them for days.
func HookEnvironment(hook Hook) ([]string, error) {
	sources, err := sourcesAsJSON()
	cache, cacheErr := os.UserCacheDir()
	dir := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), cache), "feedtune", fmt.Sprintf("agent-%.8x", sha256.Sum256(sources)))
	if err = errors.Join(err, cacheErr); err == nil {
		err = unpack(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the hook for Python: %w; set XDG_CACHE_HOME to a folder that you may write to", err)
	}
	if others := os.Getenv("PYTHONPATH"); others != "" {
		dir += string(os.PathListSeparator) + others
	}
	text, err := encode(hook, "mode", hook.mode())
	return []string{"PYTHONPATH=" + dir, "_FEEDTUNE_HOOK=" + string(text)}, err
}

// unpack renames a whole copy into place, because the ranks of a job may all do this at once.
func unpack(dir string) error {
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
	if err := os.CopyFS(filepath.Join(partial, "agent"), python.Agent); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(partial, "agent"), dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
