package target

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
)

// longEpoch, in seconds, is where restarting the workers no longer matters.
const longEpoch = 300

// ErrFollows means that another node of the job has led the work, which is done.
var ErrFollows = errors.New("the node with the job's first rank has stored and printed the result")

func (t *Target) openScript(ctx context.Context, request Request, specs map[string]studies.Spec) error {
	for knob, spec := range specs {
		traits := probe.TraitsOf(knob)
		// Now, and not after a start that may take minutes.
		if traits.Argument == "" && !traits.IsTransport() && !traits.IsAdded() {
			return noSuchKnob(knob)
		}
		if err := checkSwitch(knob, spec); err != nil {
			return err
		}
	}
	script, err := python.OpenScript(ctx, python.ScriptOptions{
		Command: request.Command, Loader: request.Loader, Counting: request.counting(),
		Protection: request.Protection, AllowWrite: request.AllowWrite, Say: request.Say, Output: request.Output,
		Abort:     request.Abort,
		Variables: request.Variables, Cache: request.CacheOptions(),
	})
	if err != nil {
		return err
	}
	found := script.Found()
	t.Objective, t.Close, t.Running =
		hostObjective{script, script.Versions, request.eviction(), t.presence}, script.Close, script
	if script.Follows() {
		return ErrFollows
	}
	if request.ForCheck && found.Nodes > 1 {
		return errors.New("check reads the ranks of one node; start the job there alone")
	}
	t.Subject, t.Spent = check.Python{Surveyor: script}, time.Duration(found.TrainedSeconds*float64(time.Second))
	request.Say(map[bool]string{false: "Tuning ", true: "Reading "}[request.ForCheck] + describe(found))
	if _, isAsked := specs[probe.ReadAheadFiles]; isAsked {
		found.Settings = found.Settings.With(probe.ReadAheadFiles, 0)
	}
	for knob := range specs {
		if _, has := found.Settings[knob]; !has {
			return noSuchKnob(knob)
		}
	}
	t.setScript(found, specs, found.EpochSeconds > 0 && found.EpochSeconds < longEpoch)
	return nil
}

// CacheOptions returns those that the user has asked for.
func (r Request) CacheOptions() python.RunOptions {
	r.Cache.CacheBytes = *cmp.Or(r.CacheSize, new(int64(python.NoCacheBound)))
	return r.Cache
}

func (t *Target) setScript(found python.Found, specs map[string]studies.Spec, hasShortEpochs bool) {
	t.Script, t.Ranks = &found, max(1, found.Ranks/max(1, found.Nodes))
	applies := map[probe.Occasion]bool{
		probe.Always: true, probe.WithGPU: found.HasGPU, probe.WithShortEpochs: hasShortEpochs,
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
		values := t.defaultValues(knob)
		// The threads do the waiting.
		if _, hasThreads := t.Defaults[probe.ReadThreads]; hasThreads && knob == probe.Workers {
			most := max(t.Host.Share(t.Ranks).WholeCores(), t.Defaults.Int(knob))
			return slices.DeleteFunc(values, func(workers any) bool { return workers.(int) > most })
		}
		if knob == probe.Workers && found.CycleSeconds >= probe.SlowStep.Seconds() {
			return WithEveryCount(values)
		}
		return values
	})
	for i, knob := range t.Space {
		if none := slices.Index(knob.Values, any(0)); knob.Name == probe.Workers && none >= 0 {
			knob.Values[none] = found.LeastWorkers
			t.Space[i].Values = slices.Compact(knob.Values)
		}
	}
}

// TurnTo makes a script's target that of another of its loaders. The ranges for the workers still hold.
func (t *Target) TurnTo(ctx context.Context, request Request, other python.Passes, training python.Answer) error {
	specs, err := request.Specs()
	if err == nil {
		err = t.Running.TurnTo(ctx, other, training)
	}
	if err != nil {
		return err
	}
	maps.DeleteFunc(specs, func(knob string, _ studies.Spec) bool { return knob != probe.Workers })
	t.setScript(t.Running.Found(), specs, !other.IsRebuilt)
	for i, knob := range t.Space {
		// More would have no batch.
		if most := max(other.MostBatches, other.Length, t.Defaults.Int(knob.Name)); knob.Name == probe.Workers {
			t.Space[i].Values = slices.DeleteFunc(knob.Values, func(workers any) bool { return workers.(int) > most })
		}
	}
	return t.Space.Validate()
}

// WithEveryCount fills the gaps among the lower worker counts. With slow steps the count is worked out, and not
// searched for.
func WithEveryCount(counts probe.Values) (filled probe.Values) {
	const upTo = 32
	for i, value := range counts {
		for n := value.(int); n == value || i+1 < len(counts) && n < min(upTo, counts[i+1].(int)); n++ {
			filled = append(filled, n)
		}
	}
	return filled
}

// ScriptKey holds, among a study's Settings, what was found in its script.
const ScriptKey = "script"

// ScriptOf returns what was found in a study's script, or nil if its target is none.
func ScriptOf(settings map[string]string) (found *python.Found) {
	_ = json.Unmarshal([]byte(settings[ScriptKey]), &found) // there is no text for any other target
	return found
}

func noSuchKnob(knob string) error {
	if probe.TraitsOf(knob).Extra != nil {
		return fmt.Errorf("feedtune cannot set %s on the script's loader; see docs/reference/settings.md. "+
			"Leave out %s", knob, FlagOf(knob))
	}
	return fmt.Errorf("the script's loader has no knob %q that feedtune can change; leave out %s, or pass it to the "+
		"script with the placeholder {%[1]s}, or tune a factory", knob, FlagOf(knob))
}

func describe(found python.Found) string {
	text := found.Where
	if found.Ranks > 1 {
		text += fmt.Sprintf(", on %d ranks", found.Ranks)
	}
	if found.Nodes > 1 {
		text += fmt.Sprintf(" of %d nodes", found.Nodes)
	}
	if found.Stepless && len(found.Others) > 0 {
		text += ". No optimizer step was seen, so this is the one that delivered the most"
	}
	if len(found.Others) > 0 {
		text += ". --loader N picks another: " + strings.Join(found.Others, "; ")
	}
	return text
}
