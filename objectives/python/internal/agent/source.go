package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
	"github.com/feedtune/feedtune/python"
)

// BootCommand returns the command line of a factory's agent.
func BootCommand(interpreter string) []string { return []string{interpreter, "-u", "-c", python.Boot} }

// Spawn starts a BootCommand, whose agent reads its own source from a pipe, as a further rank.
func (r *Ranks) Spawn(cmd *exec.Cmd, options child.Options) (*child.Process, error) {
	sources, err := pythonhook.Sources()
	commandsIn, commandsOut, err1 := os.Pipe()
	eventsIn, eventsOut, err2 := os.Pipe()
	sourcesIn, sourcesOut, err3 := os.Pipe()
	cmd.ExtraFiles = []*os.File{commandsIn, eventsOut, sourcesIn}
	var process *child.Process
	if err = errors.Join(err, err1, err2, err3); err == nil {
		process, err = child.Start(cmd, options)
	}
	closeAll(commandsIn, eventsOut, sourcesIn)
	if err != nil {
		closeAll(commandsOut, eventsIn, sourcesOut)
		return nil, fmt.Errorf("cannot start Python: %w; name a working interpreter with --python", err)
	}
	go func() {
		_, _ = sourcesOut.Write(sources) // if this fails the process has died, which the next reading reports
		closeAll(sourcesOut)
	}()
	r.add(commandsOut, eventsIn, "")
	return process, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // pipes hold nothing that could be lost
	}
}

// HookEnvironment makes every Python under a command load the agent, and tells it what to do.
func HookEnvironment(hook Hook) ([]string, error) {
	environment, err := pythonhook.Environment()
	if err != nil {
		return nil, err
	}
	text, err := encode(hook, "mode", hook.mode())
	return append(environment, "_FEEDTUNE_HOOK="+string(text)), err
}
