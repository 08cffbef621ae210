package agent

import (
	"errors"
	"os"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
	"github.com/feedtune/feedtune/python"
)

// BootCommand returns the command line of a factory's agent.
func BootCommand(interpreter string) []string { return []string{interpreter, "-u", "-c", python.Boot} }

// Spawn adds a rank. start gets the pipes of its commands, of its events, and of the source that a BootCommand reads.
func (r *Ranks) Spawn(start func(pipes []*os.File) (*child.Process, error)) (*child.Process, error) {
	sources, err := pythonhook.Sources()
	commandsIn, commandsOut, err1 := os.Pipe()
	eventsIn, eventsOut, err2 := os.Pipe()
	sourcesIn, sourcesOut, err3 := os.Pipe()
	var process *child.Process
	if err = errors.Join(err, err1, err2, err3); err == nil {
		process, err = start([]*os.File{commandsIn, eventsOut, sourcesIn})
	}
	closeAll(commandsIn, eventsOut, sourcesIn)
	if err != nil {
		closeAll(commandsOut, eventsIn, sourcesOut)
		return nil, err
	}
	go func() {
		// If this fails the process needs none, or has died, which the next reading reports.
		_, _ = sourcesOut.Write(sources)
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
