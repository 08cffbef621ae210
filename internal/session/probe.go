package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/feedtune/feedtune/internal/target"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// DefaultProbeBudget is the most that Probe takes from its first batch, unless told otherwise.
const DefaultProbeBudget = 30 * time.Second

// A ProbeResult is what a study's best holds, with the probes' warnings.
type ProbeResult struct {
	probe.Summary
	Warnings []probe.Warning `json:"warnings"`
}

// Probe measures one configuration: the target's defaults, with the knobs that
// were given. It stores nothing.
func Probe(ctx context.Context, options Options) (ProbeResult, error) {
	definition, err := options.definition()
	if err != nil {
		return ProbeResult{}, err
	}
	for knob, text := range options.Request.Knobs {
		if spec, _ := tuner.ParseSpec(knob, text); len(spec.Values()) > 1 { // definition has checked the text
			return ProbeResult{}, fmt.Errorf("probe measures one configuration, and %s gives several values; give one, or use tune", target.FlagOf(knob))
		}
	}
	opened, err := options.open(ctx)
	if err != nil {
		return ProbeResult{}, err
	}
	defer opened.Close()
	config := maps.Clone(opened.Defaults)
	for _, knob := range opened.Space {
		if _, given := options.Request.Knobs[knob.Name]; given {
			config[knob.Name] = knob.Values[0]
		}
	}
	probes, err := probe.RepeatWithin(ctx, opened.Objective,
		probe.Request{Config: config, Step: options.Step, Seed: definition.Seed},
		cmp.Or(options.Budget, DefaultProbeBudget), max(time.Second, options.StartTimeout-opened.StartUp),
		options.Limits.MaxMemory(opened.Host))
	if err != nil {
		return ProbeResult{}, err
	}
	result := ProbeResult{probe.Summarize(config, probes), append([]probe.Warning{}, probe.CommonWarnings(probes)...)}
	for _, name := range options.Limits.Broken(result.Summary) {
		result.Warnings = append(result.Warnings, probe.Warning{Code: "over_limit", Message: "it " + options.Limits.Explain(name, result.Summary)})
	}
	return result, nil
}
