package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

const (
	// rankGrace is how long the other ranks may take to follow the first.
	rankGrace = 10 * time.Second

	otherWays = "Tune a factory instead (feedtune tune file.py:function), or give the command placeholders such as " +
		"{workers}."
)

// A scriptLauncher starts the user's command under protection. The agents in it connect by themselves.
type scriptLauncher struct {
	options ScriptOptions
	sandbox *sandbox.Sandbox

	aim  agent.Aim
	role role

	listeners   []net.Listener
	connections chan agent.Connection
	// found is from the first start for this aim.
	found   Found
	account Account
	ranks   *agent.Ranks
	job     *child.Process
}

// mostWaiting is more agents than a job has.
const mostWaiting = 1 << 14

// open listens for the agents of every start.
func (l *scriptLauncher) open() error {
	l.connections = make(chan agent.Connection, mostWaiting)
	for name, serve := range map[string]func(net.Conn){
		"socket": func(connection net.Conn) { l.connections <- agent.Connection{ReadWriteCloser: connection} },
		"nodes":  l.meet,
	} {
		listener, err := listen(l.sandbox.Dir, name)
		if err != nil {
			return err
		}
		l.listeners = append(l.listeners, listener)
		go func() {
			for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
				serve(connection)
			}
		}()
	}
	return nil
}

func (l *scriptLauncher) close() {
	l.kill()
	for _, listener := range l.listeners {
		_ = listener.Close()
	}
	if leader, _ := l.role.get(); leader != nil {
		leader.Close()
	}
	l.sandbox.Close()
}

func (l *scriptLauncher) Start(outer context.Context, ranks *agent.Ranks, variables []string) (*agent.Ready, error) {
	l.aim.Variables = append([]string{}, variables...)
	ctx, done := l.role.interruptible(outer)
	defer done()
	if leader, _ := l.role.get(); leader != nil {
		if err := leader.Start(l.aim); err != nil {
			return nil, err
		}
	}
	if err := l.startJob(); err != nil {
		return nil, err
	}
	ctx, stopWatching := l.watchHook(ctx)
	defer stopWatching()
	l.ranks = ranks
	ready, err := ranks.Accept(ctx, l.connections, l.job.Exited(), rankGrace, l.found.Readers)
	if err != nil {
		return nil, err
	}
	if ready == nil {
		return l.retryWithBusiest(outer, ranks)
	}
	if l.found.Key == "" {
		err = json.Unmarshal(ready.Target, &l.found)
		l.found.Readers, l.found.Ranks, l.found.Nodes = ready.Ranks, max(l.found.Ranks, ready.Ranks), l.role.feedtunes
		if l.found.Stepless { // a later start need not wait for a step again
			l.aim.Key = l.found.Key
		}
	}
	return ready, errors.Join(err, l.checkFollowers())
}

// retryWithBusiest is for a script that has ended while its agent waited for an optimizer step.
func (l *scriptLauncher) retryWithBusiest(ctx context.Context, ranks *agent.Ranks) (*agent.Ready, error) {
	key, _ := os.ReadFile(l.file("busiest")) // no file means no loader
	if len(key) == 0 || l.aim.Key != "" || l.aim.Loader != "" || !l.job.State().Success() {
		return nil, l.endedEarly()
	}
	l.Stop(ranks, 0)
	l.aim.Key = string(key)
	return l.Start(ctx, ranks, l.aim.Variables)
}

func (l *scriptLauncher) startJob() error {
	_, _ = os.Remove(l.file("loaders")), os.Remove(l.hookedFile()) // there are none before the first start
	environment, err := agent.HookEnvironment(agent.TuneHook{
		Dir: l.sandbox.Dir, Aim: l.aim, Unprotected: l.sandbox.Kind == sandbox.None,
	})
	if err != nil {
		return err
	}
	cmd, err := l.sandbox.Command(l.options.Command,
		slices.Concat(environment, []string{"PYTHONUNBUFFERED=1"}, l.aim.Variables))
	if err != nil {
		return err
	}
	l.job, err = child.Start(cmd, child.Options{Scratch: l.sandbox.Scratch, Echo: l.options.Output})
	return err
}

// listen goes through a file descriptor where the folder's path is too long for a socket's.
func listen(dir, name string) (*net.UnixListener, error) {
	path := filepath.Join(dir, name)
	if len(path) > 100 {
		folder, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		defer folder.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err == nil {
		listener.SetUnlinkOnClose(false)
	}
	return listener, err
}

func (l *scriptLauncher) file(name string) string { return filepath.Join(l.sandbox.Dir, name) }

func (l *scriptLauncher) endedEarly() error {
	loaders, _ := os.ReadFile(l.file("loaders")) // no file means no loader
	switch {
	case !l.job.State().Success() || l.sandbox.Stopped() != nil:
		message := fmt.Sprintf("the script ended with %s before its third training step", l.job.State())
		return l.sandbox.Explain(l.job.Failure(message, "Make it run without feedtune first. "+otherWays))
	case len(pythonhook.Hooked(l.hookedFile())) == 0:
		return l.job.Failure("the script ended without building a PyTorch DataLoader that feedtune saw: no Python "+
			"loaded its hook", pythonhook.Remedy+" "+otherWays)
	case len(loaders) == 0:
		return l.job.Failure("the script ended without building a PyTorch DataLoader, or another loader that "+
			"feedtune knows (python -I, -E and -S hide it from feedtune, as does a wrapper that replaces PYTHONPATH)",
			otherWays)
	}
	return l.job.Failure("the script ended before a loader had fed three optimizer steps or, without an optimizer, "+
		"delivered three batches. It built:\n"+string(loaders),
		"Let it run for more steps, or pick a loader with --loader N. "+otherWays)
}

func (l *scriptLauncher) Processes() []*child.Process {
	if l.job == nil {
		return nil
	}
	return []*child.Process{l.job}
}

func (*scriptLauncher) Arguments(config probe.Config) probe.Config { return config }

func (*scriptLauncher) Owns(string) bool { return false }

func (l *scriptLauncher) Ended(rank int) error {
	if node := l.ranks.NodeOf(rank); node != "" {
		leader, _ := l.role.get()
		return leader.Ended(node)
	}
	return l.endOfJob()
}

func (l *scriptLauncher) endOfJob() error {
	l.job.Awaiter(rankGrace)()
	if l.job.State().Success() {
		return nil
	}
	return l.sandbox.Explain(l.job.Failure(fmt.Sprintf("the script ended with %s", l.job.State()),
		"Use --verbose to see all that it printed."))
}

// Stop kills at once, so that none of the script's `finally` blocks saves anything.
func (l *scriptLauncher) Stop(*agent.Ranks, time.Duration) {
	leader, invitation := l.role.get()
	if invitation != nil { // only the leader ends its job
		return
	}
	l.readAccount()
	if leader != nil {
		defer l.kill() // again, for the agents that were relayed meanwhile
		defer leader.Stop()
	}
	l.kill()
}

func (l *scriptLauncher) kill() {
	if l.job != nil {
		l.job.Kill()
		l.job = nil
	}
	for len(l.connections) > 0 {
		_ = (<-l.connections).Close() // it came too late
	}
}
