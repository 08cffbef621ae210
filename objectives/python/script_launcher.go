package python

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

const (
	// rankGrace is how long the other ranks may take to follow the first.
	rankGrace = 10 * time.Second

	otherWays = "Tune a factory instead (feedtune tune file.py:function), or give the command placeholders such as {workers}."
)

// A scriptLauncher starts the user's command under protection. The agents in it connect by themselves.
type scriptLauncher struct {
	options ScriptOptions
	sandbox *sandbox.Sandbox

	// found is from the first start.
	found Found
	job   *child.Process
}

func (l *scriptLauncher) Start(ctx context.Context, ranks *agent.Ranks) (*agent.Ready, error) {
	listener, err := listen(l.sandbox.Dir)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if err := l.startJob(); err != nil {
		return nil, err
	}
	ctx, stopWatching := l.watchHook(ctx)
	defer stopWatching()
	ready, err := ranks.Accept(ctx, listener, l.job.Exited(), rankGrace)
	switch {
	case err != nil:
		return nil, err
	case ready == nil:
		return nil, l.endedEarly()
	case l.found.Key == "":
		err = json.Unmarshal(ready.Target, &l.found)
		l.found.Ranks = ready.Ranks
	}
	return ready, err
}

func (l *scriptLauncher) startJob() error {
	_, _ = os.Remove(l.notes()), os.Remove(l.hookedFile()) // there are none before the first start
	environment, err := agent.HookEnvironment(agent.TuneHook{Dir: l.sandbox.Dir, Loader: l.options.Loader, Unprotected: l.sandbox.Kind == sandbox.None})
	if err != nil {
		return err
	}
	cmd, err := l.sandbox.Command(l.options.Command, append(environment, "PYTHONUNBUFFERED=1"))
	if err != nil {
		return err
	}
	l.job, err = child.Start(cmd, child.Options{Scratch: l.sandbox.Scratch, Echo: l.options.Output})
	return err
}

// listen goes through a file descriptor where the folder's path is too long for a socket's.
func listen(dir string) (*net.UnixListener, error) {
	path := filepath.Join(dir, "socket")
	if len(path) > 100 {
		folder, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		defer folder.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/socket", folder.Fd())
	}
	_ = os.Remove(path) // an earlier start may have left one
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err == nil {
		listener.SetUnlinkOnClose(false)
	}
	return listener, err
}

func (l *scriptLauncher) notes() string { return filepath.Join(l.sandbox.Dir, "loaders") }

func (l *scriptLauncher) endedEarly() error {
	loaders, _ := os.ReadFile(l.notes()) // no file means no loader
	switch {
	case !l.job.State().Success() || l.sandbox.Stopped() != nil:
		message := fmt.Sprintf("the script ended with %s before its third training step", l.job.State())
		return l.sandbox.Explain(l.job.Failure(message, "Make it run without feedtune first. "+otherWays))
	case len(l.hooked()) == 0:
		return l.job.Failure("the script ended without building a PyTorch DataLoader that feedtune saw: no Python loaded its hook", keepTheHook+" "+otherWays)
	case len(loaders) == 0:
		return l.job.Failure("the script ended without building a PyTorch DataLoader (python -I, -E and -S hide it from feedtune, as does a wrapper that replaces PYTHONPATH)", otherWays)
	}
	return l.job.Failure("the script ended before a loader had fed three optimizer steps. It built:\n"+string(loaders),
		"Let it run for more steps, or pick a loader with --loader N. "+otherWays)
}

func (l *scriptLauncher) Processes() []*child.Process {
	if l.job == nil {
		return nil
	}
	return []*child.Process{l.job}
}

func (*scriptLauncher) Arguments(config probe.Config) probe.Config { return config }

func (l *scriptLauncher) Ended(int) error {
	l.job.Awaiter(rankGrace)()
	if l.job.State().Success() {
		return nil
	}
	return l.sandbox.Explain(l.job.Failure(fmt.Sprintf("the script ended with %s", l.job.State()), "Use --verbose to see all that it printed."))
}

// Stop kills at once, so that none of the script's `finally` blocks saves anything.
func (l *scriptLauncher) Stop(*agent.Ranks, time.Duration) {
	if l.job != nil {
		l.job.Kill()
		l.job = nil
	}
}
