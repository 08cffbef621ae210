package target

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// longEpoch, in seconds, is where restarting the workers no longer matters.
const longEpoch = 300

func (t *Target) openScript(ctx context.Context, request Request, specs map[string]tuner.Spec) error {
	for knob, spec := range specs {
		traits := probe.TraitsOf(knob)
		if traits.Argument == "" { // now, and not after a start that may take minutes
			return noSuchKnob(knob)
		}
		if traits.Switch && slices.ContainsFunc(spec.Values(), func(v any) bool { return v != true && v != false }) {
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

	for knob := range specs {
		if _, has := found.Settings[knob]; !has {
			return noSuchKnob(knob)
		}
	}
	applies := map[probe.Occasion]bool{
		probe.Always: true, probe.WithGPU: found.HasGPU, probe.WithShortEpochs: found.EpochSeconds > 0 && found.EpochSeconds < longEpoch,
	}
	t.Defaults = maps.Clone(found.Settings)
	maps.DeleteFunc(t.Defaults, func(knob string, _ any) bool {
		_, given := specs[knob]
		return !given && !applies[probe.TraitsOf(knob).Searched]
	})
	t.Space = spaceOf(t.Defaults, specs, func(knob string) probe.Values {
		if probe.TraitsOf(knob).Switch {
			return probe.Values{false, true}
		}
		return t.defaultValues(knob)
	})
	return nil
}

func noSuchKnob(knob string) error {
	return fmt.Errorf("the script's loader has no knob %q that feedtune can change; leave out %s, or pass it to the script with the placeholder {%[1]s}, or tune a factory", knob, FlagOf(knob))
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
