// Package python probes a Python factory or an unedited training script, through
// an agent that is embedded in the binary. One warm process serves trial after trial.
package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

const (
	// stopGrace is how long a loader may take to shut down before it is killed.
	stopGrace = 6 * time.Second
	// exitGrace is the time that the user's atexit handlers get.
	exitGrace = 2 * time.Second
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
	// Protection, if set, keeps the factory's writes from the user's files.
	Protection *Protection
	// Variables names the knobs that are environment variables, with spaces between them, since
	// a slice would keep Options from being compared. A change of one takes a new process.
	Variables string
	// Caller, if set, is a socket to the parent process, which the package feedtune has forked for each start. Target
	// and Interpreter are then unused.
	Caller *os.File
}

// A Protection says how a factory is kept from changing files.
type Protection struct {
	// Kind is "overlay", "landlock", "python" or "none". The default is the
	// strongest available. Writes under AllowWrite are real.
	Kind       string
	AllowWrite []string
	// Say, if set, gets a line about the protection before the factory is imported.
	Say func(string)
}

// Counting says how samples are counted. By default the batch is examined.
type Counting struct {
	// CountBy is the path of the part of a batch whose length is its number of samples.
	CountBy string
	// SamplesPerBatch is a fixed number.
	SamplesPerBatch int
}

// An Objective is a Python factory. It is for one goroutine, and must be closed.
type Objective struct {
	launcher *factoryLauncher
	client   *agent.Client
}

// Open starts Python and imports the factory.
func Open(ctx context.Context, options Options) (*Objective, error) {
	l := &factoryLauncher{options: options}
	err := l.locate()
	if err != nil {
		return nil, err
	}
	protection := cmp.Or(options.Protection, &Protection{Kind: sandbox.None})
	if l.sandbox, err = sandbox.New(protection.Kind, protection.AllowWrite); err != nil {
		return nil, err
	}
	if protection.Say != nil {
		protection.Say("Protection: " + l.sandbox.String())
	}
	o := &Objective{l, agent.NewClient(l, agent.Options{
		Scratch: l.sandbox.Scratch, StopGrace: stopGrace, CountBy: options.CountBy,
		SamplesPerBatch: options.SamplesPerBatch, Variables: strings.Fields(options.Variables),
		InParent: options.Caller != nil,
	})}
	if err := o.client.Start(ctx); err != nil {
		o.Close()
		return nil, probe.Redacted(explained(l.sandbox, err))
	}
	return o, nil
}

func (l *factoryLauncher) locate() (err error) {
	if l.options.Caller != nil {
		return nil
	}
	if l.source, l.name, err = splitTarget(l.options.Target); err == nil {
		l.options.Interpreter, err = FindInterpreter(l.options.Interpreter)
	}
	return err
}

func splitTarget(target string) (source, name string, err error) {
	colon := strings.LastIndexByte(target, ':')
	if colon <= 0 || colon == len(target)-1 {
		return "", "",
			fmt.Errorf("%s names no function; write it as %s:make_loader", target, strings.TrimSuffix(target, ":"))
	}
	source, name = target[:colon], target[colon+1:]
	if !strings.EqualFold(filepath.Ext(source), ".py") && !strings.Contains(source, "/") {
		return source, name, nil
	}
	if info, err := os.Stat(source); err != nil || info.IsDir() || !strings.EqualFold(filepath.Ext(source), ".py") {
		return "", "",
			fmt.Errorf("there is no Python file %s; check the path, which is read from the current folder", source)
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
func (o *Objective) Signature() Signature { return o.launcher.signature }

// Versions returns the versions of Python and of the libraries imported so far.
func (o *Objective) Versions() map[string]string { return o.client.Versions() }

// Abilities implements probe.Diagnosable.
func (o *Objective) Abilities() probe.Abilities {
	return probe.Abilities{Profile: true, Compare: true, Supply: o.launcher.signature.HasStep}
}

// Run implements probe.Objective.
func (o *Objective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	err := o.client.Run(ctx, request, recorder)
	if o.client.Running() && o.launcher.hasGrown() {
		o.client.End(exitGrace)
	}
	return explained(o.launcher.sandbox, err)
}

// explained adds the remedy to a failure that the protection may have caused.
func explained(box *sandbox.Sandbox, err error) error {
	if failure, ok := errors.AsType[*probe.Failure](err); ok && failure.Code == probe.Crashed {
		_ = box.Explain(failure) // it changes the failure in place
	}
	return err
}

// Survey has every rank read its loader under the settings, which protocol.py lists. It
// returns a folder that holds one for each rank, until the next call.
func (o *Objective) Survey(ctx context.Context, config probe.Config, settings map[string]any) (string, error) {
	return o.client.Survey(ctx, config, settings)
}

// Close ends Python and every process under it.
func (o *Objective) Close() {
	o.client.End(exitGrace)
	o.launcher.sandbox.Close()
}
