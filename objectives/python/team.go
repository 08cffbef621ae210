package python

import (
	"bufio"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

//go:embed agent/boot.py
var bootSource string

//go:embed agent/feedtune_agent/*.py
var agentFiles embed.FS

const (
	maxEventBytes = 1 << 20
	// exitGrace is the time that the user's atexit handlers get.
	exitGrace = 2 * time.Second
)

// An event is one line from the agent. Which fields are set depends on Event.
type event struct {
	Event     string            `json:"event"`
	Signature Signature         `json:"signature"`
	Versions  map[string]string `json:"versions"`

	FactoryTime     time.Duration `json:"factory_ns"`
	Effective       probe.Config  `json:"effective"`
	EpochSamples    int           `json:"epoch_samples"`
	RestartsWorkers bool          `json:"restarts_workers"`
	ForksWorkers    bool          `json:"forks_workers"`
	Opaque          bool          `json:"opaque"`

	Batches [][4]int64 `json:"batches"`
	Doubt   string     `json:"doubt"`
	probe.Failure
}

// A process is a running agent, in a process group of its own.
type process struct {
	cmd      *exec.Cmd
	commands *os.File
	pipe     *os.File
	events   chan event
	exited   chan struct{}
	output   *outputTail
}

func startProcess(interpreter string, echo io.Writer) (*process, error) {
	sources, err := agentSources()
	if err != nil {
		return nil, err
	}
	commandsIn, commandsOut, err1 := os.Pipe()
	eventsIn, eventsOut, err2 := os.Pipe()
	sourcesIn, sourcesOut, err3 := os.Pipe()
	p := &process{
		cmd:      exec.Command(interpreter, "-u", "-c", bootSource), //nolint:noctx // kill ends the whole group
		commands: commandsOut,
		pipe:     eventsIn,
		events:   make(chan event, 16),
		exited:   make(chan struct{}),
		output:   &outputTail{echo: echo},
	}
	p.cmd.ExtraFiles = []*os.File{commandsIn, eventsOut, sourcesIn}
	p.cmd.Stdout, p.cmd.Stderr = p.output, p.output
	// Ctrl-C then reaches feedtune alone, and one signal reaches all the workers.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.WaitDelay = 200 * time.Millisecond // orphaned workers keep the output open
	if err = errors.Join(err1, err2, err3); err == nil {
		err = p.cmd.Start()
	}
	closeAll(p.cmd.ExtraFiles...)
	if err != nil {
		closeAll(commandsOut, eventsIn, sourcesOut)
		return nil, fmt.Errorf("cannot start Python: %w; name a working interpreter with --python", err)
	}
	go func() {
		_, _ = sourcesOut.Write(sources) // if this fails the process has died, which next reports
		closeAll(sourcesOut)
	}()
	go p.readEvents()
	go func() {
		_ = p.cmd.Wait() // the status is read from ProcessState
		p.output.flush()
		close(p.exited)
		_ = eventsIn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	}()
	return p, nil
}

func agentSources() ([]byte, error) {
	names, err := fs.Glob(agentFiles, "agent/*/*.py")
	if err != nil {
		return nil, err
	}
	sources := map[string]string{}
	for _, name := range names {
		text, err := agentFiles.ReadFile(name)
		if err != nil {
			return nil, err
		}
		sources[strings.TrimPrefix(name, "agent/")] = string(text)
	}
	return json.Marshal(sources)
}

func (p *process) readEvents() {
	defer close(p.events)
	lines := bufio.NewScanner(p.pipe)
	lines.Buffer(nil, maxEventBytes)
	for lines.Scan() {
		var e event
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			e = event{Event: "failed", Failure: probe.Failure{
				Message: "the agent's pipe carried something else: " + err.Error(),
				Remedy:  "Keep your code from writing to file descriptor 4.",
			}}
		}
		p.events <- e
	}
}

// send ignores a broken pipe: the process has then died, which next reports with its output.
func (p *process) send(command map[string]any) {
	_ = json.NewEncoder(p.commands).Encode(command)
}

// next returns the agent's next event. Its failure or death is a *probe.Failure.
func (p *process) next(ctx context.Context) (event, error) {
	select {
	case <-ctx.Done():
		return event{}, context.Cause(ctx)
	case e, alive := <-p.events:
		if !alive {
			return event{}, p.death()
		}
		if e.Event == "failed" {
			e.Code = probe.Crashed
			return event{}, &e.Failure
		}
		return e, nil
	}
}

func (p *process) death() error {
	p.waitForExit()
	p.kill()
	return &probe.Failure{
		Code:    probe.Crashed,
		Message: fmt.Sprintf("%s ended unasked (%s)", p.cmd.Path, p.cmd.ProcessState),
		Detail:  p.output.String(),
		Remedy:  "Run with --verbose to see all that it printed, and check that --python names your job's Python 3.9 or later.",
	}
}

func (p *process) waitForExit() {
	select {
	case <-p.exited:
	case <-time.After(exitGrace):
	}
}

// close asks an idle agent to exit, and then kills what is left.
func (p *process) close() {
	strays := host.Descendants(p.cmd.Process.Pid)
	p.send(map[string]any{"op": "exit"})
	p.waitForExit()
	p.kill(strays...)
}

// kill ends the agent, its process group, and descendants that have left the group.
func (p *process) kill(strays ...int) {
	if p.commands == nil {
		return
	}
	pid := p.cmd.Process.Pid
	select {
	case <-p.exited:
	default:
		strays = host.Descendants(pid)
	}
	for _, target := range append(strays, -pid) {
		_ = syscall.Kill(target, syscall.SIGKILL) // most have ended already
	}
	<-p.exited
	for range p.events { //nolint:revive // draining lets the reader end
	}
	closeAll(p.commands, p.pipe)
	p.commands = nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // pipes hold nothing that could be lost
	}
}
