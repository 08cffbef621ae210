package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/objectives/command"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

const pinMemory = "pin_memory"

// longEpoch, in seconds, is where restarting the workers no longer matters.
const longEpoch = 300

// isProgram reports whether the command is any program, and not a script whose DataLoader is tuned.
func (r Request) isProgram() bool {
	knobs := slices.AppendSeq(probe.StandardKnobs(), maps.Keys(r.Knobs))
	return r.RateRegex != "" || r.Samples > 0 || r.Lines || len(command.Placeholders(r.Command, knobs)) > 0
}

func (t *Target) openScript(ctx context.Context, request Request, specs map[string]tuner.Spec) error {
	for knob, spec := range specs {
		isSwitch := knob == pinMemory || knob == probe.PersistentWorkers
		if !isSwitch && knob != probe.Workers && knob != probe.Prefetch && knob != probe.BatchSize {
			return fmt.Errorf("a script's DataLoader has no knob %q; pass it to the script with the placeholder {%[1]s}, or tune a factory", knob)
		}
		if isSwitch && slices.ContainsFunc(spec.Values(), func(v any) bool { return v != true && v != false }) {
			return fmt.Errorf("--param %s takes true and false", knob)
		}
	}
	script, err := python.OpenScript(ctx, python.ScriptOptions{
		Command: request.Command, Loader: request.Loader, Counting: request.counting(),
		Protection: request.Protection, AllowWrite: request.AllowWrite, Say: request.Say, Output: request.Output,
	})
	if err != nil {
		return err
	}
	found := script.Found()
	t.Objective, t.Close, t.Script, t.Ranks = hostObjective{script, script.Versions, request.Cold, t.presence}, script.Close, &found, found.Ranks
	t.Subject = check.Python{Surveyor: script}
	request.Say(describe(found))

	matters := map[string]bool{
		probe.Workers: true, probe.Prefetch: true, pinMemory: found.HasGPU,
		probe.PersistentWorkers: found.EpochSeconds > 0 && found.EpochSeconds < longEpoch,
	}
	if _, given := specs[probe.BatchSize]; given && found.Settings[probe.BatchSize] == nil {
		return errors.New("the loader's batch sampler has no batch_size to change; leave out --batch-size, or tune a factory, or give the script a {batch_size} placeholder")
	}
	t.Defaults = maps.Clone(found.Settings)
	maps.DeleteFunc(t.Defaults, func(knob string, _ any) bool {
		_, given := specs[knob]
		return !given && !matters[knob]
	})
	t.Space = spaceOf(t.Defaults, specs, func(knob string) probe.Values {
		if _, isSwitch := t.Defaults[knob].(bool); isSwitch {
			return probe.Values{false, true}
		}
		return t.defaultValues(knob)
	})
	return nil
}

func describe(found python.Found) string {
	text := "Tuning " + found.Where
	if found.Ranks > 1 {
		text += fmt.Sprintf(", on %d ranks", found.Ranks)
	}
	if len(found.Others) > 0 {
		text += ". --loader N picks another: " + strings.Join(found.Others, "; ")
	}
	return text
}

// programDefaults is the baseline of a placeholder that has no flag.
var programDefaults = probe.Config{probe.Workers: 1, probe.Prefetch: 2, probe.BatchSize: usualBatchSize, probe.BufferSize: 64 << 10}

func (t *Target) openProgram(request Request, specs map[string]tuner.Spec) error {
	options := command.Options{
		Arguments: request.Command, Samples: request.Samples,
		Protection: request.Protection, AllowWrite: request.AllowWrite, Output: request.Output,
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
	for knob, spec := range specs {
		t.Defaults[knob] = spec.First()
	}
	if len(t.Defaults) == 0 {
		return errors.New("the command has no knob; put a placeholder such as {workers} in it, or give --workers and read FEEDTUNE_WORKERS")
	}
	program, err := command.Open(options)
	if err != nil {
		return err
	}
	t.Objective, t.Close = hostObjective{program, func() map[string]string { return nil }, request.Cold, t.presence}, program.Close
	request.Say("Protection: " + program.Protection())
	t.Space = spaceOf(t.Defaults, specs, func(knob string) probe.Values {
		// To most programs 0 workers means all cores, or is an error.
		return slices.DeleteFunc(t.defaultValues(knob), func(value any) bool { return value == 0 })
	})
	return nil
}
