// Package command probes any program, by filling placeholders in its arguments.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/probe"
)

// Options says what to run and how its rate is found. With neither RateRegex
// nor Samples, the program prints "feedtune samples=N" after each batch.
type Options struct {
	Arguments []string
	// RateRegex finds the program's own figure of samples a second, in its first group.
	RateRegex *regexp.Regexp
	// Samples is what one whole run handles.
	Samples int
	// Protection is "overlay", "landlock", "python" or "none". The default is the
	// strongest available. Writes under AllowWrite are real.
	Protection string
	AllowWrite []string
	// Output, if set, gets what the program prints.
	Output io.Writer
	// Variables names the knobs that the program gets in its environment, under their own names.
	Variables []string
}

// An Objective starts the program anew for each probe. It must be closed.
type Objective struct {
	options Options
	sandbox *sandbox.Sandbox
}

// Open prepares the protection of the user's files.
func Open(options Options) (*Objective, error) {
	box, err := sandbox.New(options.Protection, options.AllowWrite)
	if err != nil {
		return nil, err
	}
	if err := box.CheckLaunch(options.Arguments); err != nil {
		box.Close()
		return nil, err
	}
	if box.Kind == sandbox.Python {
		box.Close()
		return nil, fmt.Errorf("without an overlay or Landlock, nothing can keep %s from writing to your files; if "+
			"that is safe, pass --protection none", options.Arguments[0])
	}
	return &Objective{options, box}, nil
}

// Protection says in one line what happens to the program's writes.
func (o *Objective) Protection() string { return o.sandbox.String() }

// Close discards what the program wrote.
func (o *Objective) Close() { o.sandbox.Close() }

// The dollar makes "${name}", which belongs to a shell or to Hydra, name no knob.
var placeholder = regexp.MustCompile(`\$?\{[\w-]+\}`)

func knobOf(placeholder string) string {
	return strings.ReplaceAll(strings.Trim(placeholder, "{}"), "-", "_")
}

// Placeholders returns which of the knobs appear in the arguments, as {name}.
func Placeholders(arguments, knobs []string) []string {
	found := placeholder.FindAllString(strings.Join(arguments, " "), -1)
	return slices.DeleteFunc(slices.Clone(knobs), func(knob string) bool {
		return !slices.ContainsFunc(found, func(text string) bool { return knobOf(text) == knob })
	})
}

// Fill returns the arguments under a configuration, and its FEEDTUNE_ variables.
// Braces that name no knob stay as they are.
func Fill(arguments []string, config probe.Config) (filled, environment []string) {
	for _, argument := range arguments {
		filled = append(filled, placeholder.ReplaceAllStringFunc(argument, func(found string) string {
			if _, known := config[knobOf(found)]; known {
				return probe.Text(config[knobOf(found)])
			}
			return found
		}))
	}
	for _, knob := range config.Names() {
		environment = append(environment, "FEEDTUNE_"+strings.ToUpper(knob)+"="+probe.Text(config[knob]))
	}
	return filled, environment
}

// exitGrace is the time that a program gets to remove its shared memory.
const exitGrace = 500 * time.Millisecond

type line struct {
	text string
	at   time.Duration
}

// Run implements probe.Objective.
func (o *Objective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	arguments, environment := Fill(o.options.Arguments, request.Config)
	seed := fmt.Sprint("FEEDTUNE_SEED=", request.Seed>>33)
	// A knob of that name comes later, and wins.
	cmd, err := o.sandbox.Command(arguments,
		slices.Concat([]string{seed}, environment, request.Config.Environment(o.options.Variables)))
	if err != nil {
		return err
	}
	lines, done := make(chan line, 1024), make(chan struct{})
	start := time.Now()
	process, err := child.Start(cmd, child.Options{Scratch: o.sandbox.Scratch, Echo: o.options.Output,
		OnLine: func(text string) {
			select {
			case lines <- line{text, time.Since(start)}:
			case <-done:
			}
		}})
	if err != nil {
		return err
	}
	defer func() {
		if failure, ok := errors.AsType[*probe.Failure](context.Cause(ctx)); ok && failure.IsShortage() {
			process.Kill()
		} else {
			process.Terminate(exitGrace)
		}
	}()
	defer close(done)
	recorder.Watch(process.Pid())
	if o.options.RateRegex == nil && o.options.Samples == 0 {
		recorder.Loader(probe.Loader{})
	}
	reader := &reader{options: o.options, recorder: recorder}
	for exited := false; !exited || len(lines) > 0; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-process.Exited():
			exited = true
		case l := <-lines:
			if more, err := reader.read(l); !more || err != nil {
				return err
			}
		}
	}
	if !process.State().Success() || o.sandbox.Stopped() != nil {
		message := fmt.Sprintf("%s ended with %s", arguments[0], process.State())
		return o.sandbox.Explain(process.Failure(message, "Run it by hand with these settings, or use --verbose."))
	}
	if remedy := reader.finish(time.Since(start)); remedy != "" {
		return process.Failure(arguments[0]+" reported no rate", remedy)
	}
	return nil
}
