// Package python probes a Python factory, through an agent that is embedded in
// the binary. One warm process serves trial after trial.
package python

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/redact"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

const (
	// stopGrace is how long a loader may take to shut down before it is killed.
	// It is short once the probe has been cancelled.
	stopGrace, cancelGrace = 6 * time.Second, time.Second
	// growthAllowance is added to twice its first size, to tell when a process has grown.
	growthAllowance = 256 << 20
)

// Options says which factory to run, and how.
type Options struct {
	// Target is "file.py:name" or "package.module:name".
	Target string
	// Interpreter is the Python to run. The default is the active environment's.
	Interpreter string
	// CountBy is the path of the part of a batch whose length is its number of
	// samples, and SamplesPerBatch a fixed number. By default the batch is examined.
	CountBy         string
	SamplesPerBatch int
	// Output, if set, gets what the user's code prints.
	Output io.Writer
}

// An Objective is a Python factory. It is for one goroutine, and must be closed.
type Objective struct {
	options      Options
	source, name string
	signature    Signature
	versions     map[string]string

	process    *process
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
	if err := o.start(ctx); err != nil {
		if failure, ok := errors.AsType[*probe.Failure](err); ok {
			failure.Message, failure.Detail = redact.Text(failure.Message), redact.Text(failure.Detail)
		}
		return nil, err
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
	if o.process != nil {
		o.process.close()
		o.process = nil
	}
}

func (o *Objective) start(ctx context.Context) error {
	began := time.Now()
	p, err := startProcess(o.options.Interpreter, o.options.Output)
	if err != nil {
		return err
	}
	p.send(map[string]any{"op": "load", "source": o.source, "name": o.name})
	ready, err := p.next(ctx)
	if err != nil {
		p.kill()
		return err
	}
	o.process, o.firstSize, o.signature, o.importTime = p, 0, ready.Signature, time.Since(began)
	maps.Copy(o.versions, ready.Versions)
	return nil
}

// Run implements probe.Objective.
func (o *Objective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	if o.process == nil {
		if err := o.start(ctx); err != nil {
			return err
		}
	}
	recorder.Watch(o.process.cmd.Process.Pid)
	o.process.send(map[string]any{
		"op":                "run",
		"arguments":         o.signature.arguments(request.Config),
		"batch_size":        request.Config[probe.BatchSize],
		"step_ns":           request.Step,
		"seed":              request.Seed >> 1, // PyTorch takes signed seeds
		"count_by":          o.options.CountBy,
		"samples_per_batch": o.options.SamplesPerBatch,
	})
	err := o.relay(ctx, request.Config, recorder)
	// After a failure the process may hold anything, so the next trial gets a new one.
	if failed := err != nil && ctx.Err() == nil; failed || !o.stop(ctx, recorder) {
		o.process.kill()
		o.process = nil
	} else if o.hasGrown() {
		o.Close()
	}
	return err
}

// relay passes the agent's events on until the recorder has enough.
func (o *Objective) relay(ctx context.Context, config probe.Config, recorder *probe.Recorder) error {
	for {
		e, err := o.process.next(ctx)
		if err != nil {
			return err
		}
		if e.Event == "loader" {
			recorder.Loader(probe.Loader{
				Effective:       e.Effective,
				FactoryTime:     e.FactoryTime,
				EpochSamples:    e.EpochSamples,
				RestartsWorkers: e.RestartsWorkers,
				WorkerImports:   o.workerImports(e, config),
				Opaque:          e.Opaque,
				FillSamples:     config.Int(probe.BufferSize) * max(1, config.Int(probe.Workers)),
			})
		}
		for _, row := range e.Batches {
			batch := probe.Batch{End: time.Duration(row[0]), Wait: time.Duration(row[1]), Samples: int(row[2]), NewEpoch: row[3] != 0}
			if !recorder.Batch(batch) {
				return nil
			}
		}
	}
}

// workerImports allows each worker that is not forked the time of our own imports.
func (o *Objective) workerImports(loader event, config probe.Config) time.Duration {
	if loader.ForksWorkers {
		return 0
	}
	turns := 1 + config.Int(probe.Workers)/runtime.GOMAXPROCS(0)
	return 2 * o.importTime * time.Duration(turns)
}

// stop shuts the loader down, and reports whether the process can serve another trial.
func (o *Objective) stop(ctx context.Context, recorder *probe.Recorder) bool {
	o.process.send(map[string]any{"op": "stop"})
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, cancel) })()
	for {
		e, err := o.process.next(grace)
		if err != nil {
			return false
		}
		if e.Event == "stopped" {
			maps.Copy(o.versions, e.Versions)
			if e.Doubt != "" {
				recorder.Warn(probe.Warning{Code: "ambiguous_batch", Message: e.Doubt +
					"; settle it with --count-by PATH or --samples-per-batch N"})
			}
			return true
		}
	}
}

func (o *Objective) hasGrown() bool {
	size := host.ResidentBytes(o.process.cmd.Process.Pid)
	if o.firstSize == 0 {
		o.firstSize = size
	}
	return size > 2*o.firstSize+growthAllowance
}
