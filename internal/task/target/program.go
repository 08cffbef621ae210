package target

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/objectives/command"
	"github.com/feedtune/feedtune/probe"
)

// isProgram reports whether the command is any program, and not a script whose DataLoader is tuned.
func (r Request) isProgram() bool {
	knobs := slices.AppendSeq(probe.StandardKnobs(), maps.Keys(r.Knobs))
	return r.RateRegex != "" || r.Samples > 0 || r.Lines || len(command.Placeholders(r.Command, knobs)) > 0
}

// programDefaults is the baseline of a placeholder that has no flag.
var programDefaults = probe.Config{
	probe.Workers: 1, probe.Prefetch: 2, probe.BatchSize: usualBatchSize, probe.BufferSize: 64 << 10,
}

func (t *Target) openProgram(request Request, specs map[string]studies.Spec) error {
	options := command.Options{
		Arguments: request.Command, Samples: request.Samples,
		Protection: request.Protection, AllowWrite: request.AllowWrite, Output: request.Output,
		Variables: request.Variables,
	}
	var err error
	if request.RateRegex != "" {
		if options.RateRegex, err = regexp.Compile(request.RateRegex); err != nil {
			return fmt.Errorf(`--rate-regex: %w; write it like '([\d.]+) samples/s'`, err)
		}
	}
	t.Defaults = probe.Config{}
	for _, knob := range command.Placeholders(request.Command, probe.StandardKnobs()) {
		t.Defaults[knob] = programDefaults[knob]
	}
	variables := map[string]string{}
	for knob, spec := range specs {
		if other, taken := variables[strings.ToUpper(knob)]; taken {
			return fmt.Errorf("the knobs %s and %s would share the variable FEEDTUNE_%s; rename one", min(knob, other),
				max(knob, other), strings.ToUpper(knob))
		}
		variables[strings.ToUpper(knob)] = knob
		if specs[knob] = spec.AsTyped(); slices.Contains(request.Set, knob) {
			specs[knob] = specs[knob].ForText()
		}
		t.Defaults[knob] = specs[knob].First()
	}
	if len(t.Defaults)+len(request.Variables) == 0 {
		return errors.New("the command has no knob; put a placeholder such as {workers} in it, or give --workers and " +
			"read FEEDTUNE_WORKERS")
	}
	program, err := command.Open(options)
	if err != nil {
		return err
	}
	t.Objective, t.Close = hostObjective{program, func() map[string]string {
		return nil
	}, request.eviction(), t.presence}, program.Close
	request.Say("Protection: " + program.Protection())
	t.Space = spaceOf(t.Defaults, specs, func(knob string) probe.Values {
		// To most programs 0 workers means all cores, or is an error.
		return slices.DeleteFunc(t.defaultValues(knob), func(value any) bool { return value == 0 })
	})
	return nil
}
