// Package python probes a Python factory or an unedited training script, through
// an agent that is embedded in the binary. One warm process serves trial after trial.
package python

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

const (
	// stopGrace is how long a loader may take to shut down before it is killed.
	stopGrace = 6 * time.Second
	// exitGrace is the time that the user's atexit handlers get.
	exitGrace = 2 * time.Second
	// growthAllowance is added to twice its first size, to tell when a process has grown.
	growthAllowance = 256 << 20
)

// Options says which factory to run, and how.
type Options struct {
	// Target is "file.py:name" or "package.module:name".
	Target string
	// Interpreter is the Python to run. The default is the active environment's.
	Interpreter string
	// Ranks is the number of processes that each run the factory. The default is 1.
	Ranks int
	Counting
	// Output, if set, gets what the user's code prints.
	Output io.Writer
}

// An Objective is a Python factory. It is for one goroutine, and must be closed.
type Objective struct {
	options      Options
	source, name string
	signature    Signature
	versions     map[string]string

	scratch *child.Scratch
	traffic trafficLog
	// processes is nil until the next trial needs them.
	processes  []*child.Process
	team       *team
	firstSize  int64
	importTime time.Duration
}

// Open starts Python and imports the factory.
func Open(ctx context.Context, options Options) (*Objective, error) {
	o := &Objective{options: options, versions: map[string]string{}}
	var err error
	if o.source, o.name, err = splitTarget(options.Target); err != nil {
		return nil, err
	}
	if o.options.Interpreter, err = FindInterpreter(options.Interpreter); err != nil {
		return nil, err
	}
	if o.scratch, err = child.NewScratch(); err != nil {
		return nil, err
	}
	o.traffic.scratch = o.scratch.Dir
	if err := o.start(ctx); err != nil {
		o.Close()
		return nil, probe.Redacted(err)
	}
	return o, nil
}

func splitTarget(target string) (source, name string, err error) {
	colon := strings.LastIndexByte(target, ':')
	if colon <= 0 || colon == len(target)-1 {
		return "", "", fmt.Errorf("%s names no function; write it as %s:make_loader", target, strings.TrimSuffix(target, ":"))
	}
	source, name = target[:colon], target[colon+1:]
	if !strings.EqualFold(filepath.Ext(source), ".py") && !strings.Contains(source, "/") {
		return source, name, nil
	}
	if info, err := os.Stat(source); err != nil || info.IsDir() || !strings.EqualFold(filepath.Ext(source), ".py") {
		return "", "", fmt.Errorf("there is no Python file %s; check the path, which is read from the current folder", source)
	}
	source, err = filepath.Abs(source)
	return source, name, err
}

// ResolveTarget checks a target's form and its file, and makes the file's path absolute.
func ResolveTarget(target string) (string, error) {
	source, name, err := splitTarget(target)
	return source + ":" + name, err
}

// Signature returns the factory's parameters.
func (o *Objective) Signature() Signature { return o.signature }

// Versions returns the versions of Python and of the libraries imported so far.
func (o *Objective) Versions() map[string]string { return maps.Clone(o.versions) }

// Close ends Python and every process under it.
func (o *Objective) Close() {
	o.end(exitGrace)
	o.scratch.Close()
}

// end asks first, since libraries remove their shared memory at exit.
func (o *Objective) end(grace time.Duration) {
	if o.team == nil {
		return
	}
	var ending sync.WaitGroup
	for _, process := range o.processes {
		ending.Go(process.Awaiter(grace))
	}
	o.team.send(map[string]any{"op": "stop"})
	o.team.send(map[string]any{"op": "exit"})
	ending.Wait()
	o.team.close()
	o.scratch.RemoveLeftovers()
	o.processes, o.team = nil, nil
}

func (o *Objective) start(ctx context.Context) error {
	began := time.Now()
	o.team = newTeam()
	ranks, rendezvous := max(1, o.options.Ranks), ""
	if ranks > 1 {
		rendezvous = filepath.Join(o.scratch.Dir, "ranks-"+rand.Text())
	}
	for rank := range ranks {
		process, err := startAgent(o.team, o.scratch, o.options, rankEnvironment(rank, ranks))
		if err != nil {
			o.end(0)
			return err
		}
		o.processes = append(o.processes, process)
	}
	o.team.send(map[string]any{"op": "load", "source": o.source, "name": o.name, "rendezvous": rendezvous})
	ready, err := o.team.collect(ctx, "ready")
	if err != nil {
		return o.fail(err)
	}
	o.firstSize, o.signature, o.importTime = 0, ready[0].Signature, time.Since(began)
	maps.Copy(o.versions, ready[0].Versions)
	return nil
}

// rankEnvironment follows torchrun, which also gives each rank one OpenMP thread.
func rankEnvironment(rank, ranks int) []string {
	if ranks == 1 {
		return nil
	}
	environment := []string{
		fmt.Sprint("RANK=", rank), fmt.Sprint("LOCAL_RANK=", rank), fmt.Sprint("WORLD_SIZE=", ranks), fmt.Sprint("LOCAL_WORLD_SIZE=", ranks),
		"OMP_NUM_THREADS=" + cmp.Or(os.Getenv("OMP_NUM_THREADS"), "1"),
	}
	if runtime.GOOS == "linux" {
		environment = append(environment, "GLOO_SOCKET_IFNAME=lo")
	}
	return environment
}

// fail ends the processes, which after a failure may hold anything, and explains an agent's death.
func (o *Objective) fail(err error) error {
	if death, died := errors.AsType[errGone](err); died {
		process := o.processes[death.member]
		process.Awaiter(exitGrace)()
		err = process.Failure(fmt.Sprintf("%s ended unasked (%s)", o.options.Interpreter, process.State()),
			"Run with --verbose to see all that it printed, and check that --python names your job's Python 3.9 or later.")
	}
	err = explainHang(err, o.scratch.Dir, o.processes...)
	grace := cancelGrace / 2 // for its exit handlers, which run first
	if failure, ok := errors.AsType[*probe.Failure](err); err == nil || ok && failure.Code == probe.OutOfMemory {
		grace = 0 // it has had its time, or there is none
	}
	o.end(grace)
	return err
}

// Run implements probe.Objective.
func (o *Objective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	if o.team == nil {
		if err := o.start(ctx); err != nil {
			return err
		}
	}
	if recorder.Watch(o.processes[0].Pid()); len(o.processes) > 1 {
		recorder.Watch(os.Getpid()) // all ranks are under it
	}
	for _, process := range o.processes {
		process.ForgetOutput()
	}
	defer o.traffic.follow(recorder)()
	command := o.options.runCommand(request, o.signature.arguments(request.Config))
	defer withProfile(command, request, o.scratch.Dir, recorder)()
	o.team.send(command)
	err := relay(ctx, o.team, &apart{waiting: make([][]probe.Batch, len(o.processes))}, request.Config, o.importTime, recorder)
	if err == nil {
		recorder.Fill(ctx, func() { o.team.send(map[string]any{"op": "hold"}) })
	}
	if hasFailed(ctx, err) {
		return o.fail(cmp.Or(err, context.Cause(ctx)))
	}
	if stopErr := o.stop(ctx, recorder); stopErr != nil {
		return cmp.Or(err, shortageOnly(o.fail(unlessLate(stopErr))))
	}
	if o.hasGrown() {
		o.end(exitGrace)
	}
	return err
}

// stop shuts the loaders down. After an error the processes can serve no other trial.
func (o *Objective) stop(ctx context.Context, recorder *probe.Recorder) error {
	ctx, cancel := graceAfter(ctx, stopGrace)
	defer cancel()
	o.team.send(map[string]any{"op": "stop"})
	stopped, err := o.team.collect(ctx, "stopped")
	if err == nil {
		maps.Copy(o.versions, stopped[0].Versions)
		reportStop(stopped[0], recorder)
	}
	return err
}

func (o *Objective) hasGrown() bool {
	size := host.ResidentBytes(o.processes[0].Pid())
	if o.firstSize == 0 {
		o.firstSize = size
	}
	return size > 2*o.firstSize+growthAllowance
}
