package python

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/feedtune/feedtune/internal/process/child"
)

//go:embed agent/boot.py
var bootSource string

//go:embed agent/sitecustomize.py agent/feedtune_agent/*.py
var agentFiles embed.FS

// agentSources returns the agent's files as one JSON object.
func agentSources() ([]byte, error) {
	sources := map[string]string{}
	err := fs.WalkDir(agentFiles, "agent", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var text []byte
			text, err = agentFiles.ReadFile(name)
			sources[strings.TrimPrefix(name, "agent/")] = string(text)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(sources)
}

// startAgent starts a factory's agent, which reads its own source from a pipe, and adds it to the team.
func startAgent(t *team, scratch *child.Scratch, options Options, environment []string) (*child.Process, error) {
	sources, err := agentSources()
	commandsIn, commandsOut, err1 := os.Pipe()
	eventsIn, eventsOut, err2 := os.Pipe()
	sourcesIn, sourcesOut, err3 := os.Pipe()
	cmd := exec.Command(options.Interpreter, "-u", "-c", bootSource) //nolint:noctx // Kill ends the whole group
	cmd.Env = append(os.Environ(), environment...)
	cmd.ExtraFiles = []*os.File{commandsIn, eventsOut, sourcesIn}
	var process *child.Process
	if err = errors.Join(err, err1, err2, err3); err == nil {
		process, err = child.Start(cmd, child.Options{Scratch: scratch, Echo: options.Output, Grace: exitGrace})
	}
	closeAll(cmd.ExtraFiles...)
	if err != nil {
		closeAll(commandsOut, eventsIn, sourcesOut)
		return nil, fmt.Errorf("cannot start Python: %w; name a working interpreter with --python", err)
	}
	go func() {
		_, _ = sourcesOut.Write(sources) // if this fails the process has died, which the team reports
		closeAll(sourcesOut)
	}()
	t.add(commandsOut, eventsIn)
	return process, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // pipes hold nothing that could be lost
	}
}

// hookEnvironment makes every Python under a command load the agent as its
// sitecustomize. The files go to the user's cache, since a job needs them for days.
func hookEnvironment(orders map[string]any) ([]string, error) {
	sources, err := agentSources()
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
	text, err := json.Marshal(orders)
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
	if err := os.CopyFS(partial, agentFiles); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(partial, "agent"), dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
