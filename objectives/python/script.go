package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/probe"
)

const (
	// rankGrace is how long the other ranks may take to follow the first. Some launchers load on one rank only.
	rankGrace = 10 * time.Second
	// stepGrace is how long all ranks may take to reach the step at which they switch.
	stepGrace = time.Minute

	otherWays = "Tune a factory instead (feedtune tune file.py:function), or give the command placeholders such as {workers}."
)

// ScriptOptions says which training script to tune, and how.
type ScriptOptions struct {
	// Command starts the script, directly or through a launcher or a shell script.
	Command []string
	// Loader is the number, or the FILE:LINE, of the loader to tune. The default is the training loader.
	Loader string
	Counting
	// Protection is "overlay", "landlock", "python" or "none". The default is the
	// strongest available. Writes under AllowWrite are real.
	Protection string
	AllowWrite []string
	// Say, if set, gets a line about the protection before the script starts.
	Say func(string)
	// Output, if set, gets what the script prints.
	Output io.Writer
}

// Found is what the agent found in a script. It is stored with a study, to find
// the loader again and to notice changes.
type Found struct {
	// Key names the loader in a way that survives edits. Where is for people.
	Key   string `json:"key"`
	Where string `json:"where"`
	// Others lists the script's other loaders.
	Others []string `json:"others,omitempty"`
	// Settings holds the script's own values of the knobs.
	Settings probe.Config `json:"settings"`
	Ranks    int          `json:"ranks"`
	HasGPU   bool         `json:"has_gpu"`
	// Unsharded says that each worker would deliver the whole stream.
	Unsharded bool `json:"unsharded"`
	// EpochSeconds is a rough guess from the first steps, or 0.
	EpochSeconds float64 `json:"epoch_seconds"`

	File     string            `json:"file"`
	Digest   string            `json:"digest"`
	Data     probe.Config      `json:"data"`
	Versions map[string]string `json:"versions"`
}

// A Script is an unedited training script. Its own loop is fed from a loader that
// is swapped for each trial. It is for one goroutine, and must be closed.
type Script struct {
	options ScriptOptions
	sandbox *sandbox.Sandbox
	found   Found
	traffic trafficLog

	job       *child.Process
	team      *team
	startTime time.Duration
}

// OpenScript starts the script, and returns once its training loader is known.
func OpenScript(ctx context.Context, options ScriptOptions) (*Script, error) {
	if err := checkLaunch(options.Command); err != nil {
		return nil, err
	}
	box, err := sandbox.New(options.Protection, options.AllowWrite)
	if err != nil {
		return nil, err
	}
	s := &Script{options: options, sandbox: box, traffic: trafficLog{scratch: box.Dir}}
	if box.Kind == sandbox.Python && !isPython(options.Command[0]) {
		err = fmt.Errorf("only the guards in Python protect your files here, and %s is not Python; "+
			"give the Python command itself, or pass --protection none if its writes are safe", options.Command[0])
	} else {
		if options.Say != nil {
			options.Say("Protection: " + box.String())
		}
		err = s.start(ctx)
	}
	if err != nil {
		s.Close()
		return nil, probe.Redacted(err)
	}
	s.traffic.skip() // such as the download of its model
	return s, nil
}

// Found returns what the agent found.
func (s *Script) Found() Found { return s.found }

// Versions returns the versions of Python and of the script's libraries.
func (s *Script) Versions() map[string]string { return maps.Clone(s.found.Versions) }

// Close kills the script, so that none of its `finally` blocks saves anything, and discards what it wrote.
func (s *Script) Close() {
	s.kill()
	s.sandbox.Close()
}

func (s *Script) kill() {
	if s.job != nil {
		s.job.Kill()
		s.team.close()
		s.sandbox.RemoveLeftovers()
		s.job = nil
	}
}

func (s *Script) start(ctx context.Context) error {
	began := time.Now()
	listener, err := listen(s.sandbox.Dir)
	if err != nil {
		return err
	}
	defer listener.Close()
	_ = os.Remove(s.notes()) // there are none before the first start
	environment, err := hookEnvironment(map[string]any{
		"mode": "tune", "dir": s.sandbox.Dir, "loader": s.options.Loader, "unprotected": s.sandbox.Kind == sandbox.None,
	})
	if err != nil {
		return err
	}
	cmd, err := s.sandbox.Command(s.options.Command, append(environment, "PYTHONUNBUFFERED=1"))
	if err != nil {
		return err
	}
	if s.job, err = child.Start(cmd, child.Options{Scratch: s.sandbox.Scratch, Echo: s.options.Output}); err != nil {
		return err
	}
	s.team = newTeam()
	found, err := s.gather(ctx, listener)
	if err != nil {
		s.kill()
		return err
	}
	if s.found.Key == "" {
		s.found = found
	}
	s.startTime = time.Since(began)
	return nil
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

func (s *Script) notes() string { return filepath.Join(s.sandbox.Dir, "loaders") }

// gather waits for every rank to find its training loader.
func (s *Script) gather(ctx context.Context, listener *net.UnixListener) (Found, error) {
	var found Found
	var deadline time.Time
	for ready := 0; ready == 0 || ready < len(s.team.commands) || ready < found.Ranks && time.Now().Before(deadline); {
		_ = listener.SetDeadline(time.Now().Add(20 * time.Millisecond)) // a failure shows in Accept
		if connection, err := listener.Accept(); err == nil {
			s.team.add(connection, connection)
		}
		select {
		case <-ctx.Done():
			return found, context.Cause(ctx)
		case e := <-s.team.events:
			if err := e.err(); e.Event == "failed" {
				return found, err
			} else if e.Event == "ready" {
				if ready++; ready == 1 {
					found, deadline = e.Script, time.Now().Add(rankGrace)
				}
			}
		default:
			select {
			case <-s.job.Exited():
				return found, s.endedEarly()
			default:
			}
		}
	}
	found.Ranks = len(s.team.commands)
	return found, nil
}

func (s *Script) endedEarly() error {
	loaders, _ := os.ReadFile(s.notes()) // no file means no loader
	switch {
	case !s.job.State().Success():
		message := fmt.Sprintf("the script ended with %s before its third training step", s.job.State())
		return s.sandbox.Explain(s.job.Failure(message, "Make it run without feedtune first. "+otherWays))
	case len(loaders) == 0:
		return s.job.Failure("the script ended without building a PyTorch DataLoader (python -I, -E and -S hide it from feedtune)", otherWays)
	}
	return s.job.Failure("the script ended before a loader had fed three optimizer steps. It built:\n"+string(loaders),
		"Let it run for more steps, or pick a loader with --loader N. "+otherWays)
}

// Run implements probe.Objective. If the script ends before the probe does, it is
// started again. If it is too short even then, the probe has what it delivered.
func (s *Script) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	defer s.traffic.follow(recorder)()
	command := s.options.runCommand(request, request.Config)
	defer withProfile(command, request, s.sandbox.Dir, recorder)()
	for {
		fresh := s.job == nil
		if fresh {
			if err := s.start(ctx); err != nil {
				return err
			}
		}
		recorder.Watch(s.job.Pid())
		s.job.ForgetOutput()
		s.team.send(command)
		err := relay(ctx, s.team, make(inStep, len(s.team.commands)), request.Config, s.startTime, recorder)
		if _, ended := errors.AsType[errGone](err); !ended {
			return s.endTrial(ctx, err, recorder)
		}
		job := s.job
		job.Awaiter(rankGrace)()
		s.kill()
		if !job.State().Success() {
			return s.sandbox.Explain(job.Failure(fmt.Sprintf("the script ended with %s", job.State()), "Use --verbose to see all that it printed."))
		}
		if fresh {
			return nil
		}
		recorder.Restart()
	}
}

// endTrial kills a script that cannot serve another trial.
func (s *Script) endTrial(ctx context.Context, err error, recorder *probe.Recorder) error {
	hold := sync.OnceFunc(func() { s.team.send(map[string]any{"op": "hold"}) })
	if err == nil {
		recorder.Fill(ctx, hold)
	}
	if hasFailed(ctx, err) {
		defer s.kill()
		return explainHang(cmp.Or(err, context.Cause(ctx)), s.sandbox.Dir, s.job)
	}
	if hold(); s.stop(ctx, recorder) {
		return err
	}
	job := s.job
	s.kill()
	return cmp.Or(err, shortageOnly(job.Failure("the script ended while its queues filled", "")))
}

// stop has all ranks switch at the same step, since a rank that waited for the
// next trial would hang the others in their all-reduce.
func (s *Script) stop(ctx context.Context, recorder *probe.Recorder) bool {
	ctx, cancel := graceAfter(ctx, stepGrace)
	defer cancel()
	held, err := s.team.collect(ctx, "held")
	if err != nil {
		return false
	}
	furthest := slices.MaxFunc(held, func(a, b event) int { return a.Fetched - b.Fetched }).Fetched
	s.team.send(map[string]any{"op": "stop", "at": furthest})
	stopped, err := s.team.collect(ctx, "stopped")
	if err == nil {
		reportStop(stopped[0], recorder)
	}
	return err == nil
}
