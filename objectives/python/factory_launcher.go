package python

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

// growthAllowance is added to twice its first size, to tell when a process has grown.
const growthAllowance = 256 << 20

// A factoryLauncher starts a Python of its own for each rank.
type factoryLauncher struct {
	options      Options
	source, name string
	sandbox      *sandbox.Sandbox

	signature Signature
	processes []*child.Process
	firstSize int64
}

func (l *factoryLauncher) Start(ctx context.Context, ranks *agent.Ranks, variables []string) (*agent.Ready, error) {
	count, load := max(1, l.options.Ranks), agent.Load{
		Source: l.source, Name: l.name, AgentFolder: filepath.Join(l.sandbox.Dir, "agent"),
	}
	if err := pythonhook.Unpack(load.AgentFolder); err != nil {
		return nil, err
	}
	if count > 1 {
		load.Rendezvous = filepath.Join(l.sandbox.Dir, "ranks-"+rand.Text())
	}
	for rank := range count {
		process, err := ranks.Spawn(func(pipes []*os.File) (*child.Process, error) {
			return l.startRank(rank, pipes, append(rankEnvironment(rank, count), variables...))
		})
		if err != nil {
			return nil, err
		}
		l.processes = append(l.processes, process)
	}
	ranks.Send(load)
	ready, err := ranks.AwaitReady(ctx)
	if err != nil {
		return nil, err
	}
	l.firstSize, l.signature = 0, Signature{}
	return ready, json.Unmarshal(ready.Target, &l.signature)
}

func (l *factoryLauncher) startRank(rank int, pipes []*os.File, environment []string) (*child.Process, error) {
	options := child.Options{Scratch: l.sandbox.Scratch, Echo: l.options.Output, Grace: exitGrace}
	if l.options.Caller != nil {
		return l.sandbox.Fork(l.options.Caller, pipes[:2], options)
	}
	command := l.sandbox.Command
	if rank > 0 {
		command = func(arguments, environment []string) (*exec.Cmd, error) {
			return l.sandbox.Beside(l.processes[0].Pid(), arguments, environment)
		}
	}
	cmd, err := command(agent.BootCommand(l.options.Interpreter), environment)
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = pipes
	process, err := child.Start(cmd, options)
	if err != nil {
		return nil, fmt.Errorf("cannot start Python: %w; name a working interpreter with --python", err)
	}
	return process, nil
}

// rankEnvironment follows torchrun, which also gives each rank one OpenMP thread.
func rankEnvironment(rank, ranks int) []string {
	if ranks == 1 {
		return nil
	}
	environment := []string{
		fmt.Sprint("RANK=", rank), fmt.Sprint("LOCAL_RANK=", rank), fmt.Sprint("WORLD_SIZE=", ranks),
		fmt.Sprint("LOCAL_WORLD_SIZE=", ranks),
		"OMP_NUM_THREADS=" + cmp.Or(os.Getenv("OMP_NUM_THREADS"), "1"),
	}
	if runtime.GOOS == "linux" {
		environment = append(environment, "GLOO_SOCKET_IFNAME=lo")
	}
	return environment
}

func (l *factoryLauncher) Processes() []*child.Process { return l.processes }

func (l *factoryLauncher) Arguments(config probe.Config) probe.Config {
	return l.signature.arguments(config)
}

func (l *factoryLauncher) Owns(knob string) bool { return !l.signature.leavesToAgent(knob) }

func (l *factoryLauncher) Ended(rank int) error {
	process := l.processes[rank]
	process.Awaiter(exitGrace)()
	if l.options.Caller != nil {
		return process.Failure(fmt.Sprintf("the copy of your Python process ended unasked (%s)", process.State()),
			"Pass verbose=True to see all that it printed. If a library cannot bear a fork, tune a script or a "+
				"factory with the command.")
	}
	return process.Failure(fmt.Sprintf("%s ended unasked (%s)", l.options.Interpreter, process.State()),
		"Run with --verbose to see all that it printed, and check that --python names your job's Python 3.9 or later.")
}

// Stop asks first, since libraries remove their shared memory at exit.
func (l *factoryLauncher) Stop(ranks *agent.Ranks, grace time.Duration) {
	var ending sync.WaitGroup
	for _, process := range l.processes {
		ending.Go(process.Awaiter(grace))
	}
	ranks.Send(agent.Stop{})
	ranks.Send(agent.Exit{})
	ending.Wait()
	l.processes = nil
}

func (l *factoryLauncher) hasGrown() bool {
	size := host.ResidentBytes(l.processes[0].Pid())
	if l.firstSize == 0 {
		l.firstSize = size
	}
	return size > 2*l.firstSize+growthAllowance
}
