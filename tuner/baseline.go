package tuner

import (
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// baseline makes sure that one trial has a rate, from which the search can start.
// If the user's own settings take more than there is, smaller ones stand in.
func (t *Tuner) baseline() phase {
	smaller := t.smallerConfigs()
	var failure *probe.Failure
	first := func(config probe.Config, phase string) (*step, error) {
		plan := t.searchPlan(config, t.options.Budget/3)
		if phase == PhaseBaseline && t.hasStages() {
			plan.Stepwise, plan.EndsIfFed = min(baselineSteps, t.options.Budget/6), true
		}
		return t.propose(Trial{Config: config, Phase: phase}, plan)
	}
	return func(last *step) (*step, error) {
		if last == nil {
			if slices.ContainsFunc(t.study.Trials, Trial.usable) || t.left() <= 0 {
				return nil, nil
			}
			return first(t.study.Defaults, PhaseBaseline)
		}
		trial := last.trial
		if trial.Phase == PhaseBaseline {
			failure = trial.Error
		}
		switch {
		case trial.Error == nil:
			return nil, t.storeVersions() // the factory may have imported more
		case trial.Repeated && t.left() > 0:
			return first(trial.Config, trial.Phase)
		case trial.mayRunSmaller() && len(smaller) > 0 && t.left() > 0:
			next := smaller[0]
			smaller = smaller[1:]
			return first(next, PhaseSearch)
		}
		return nil, fmt.Errorf("the baseline (%s) failed: %w", t.study.Defaults, failure)
	}
}

func (t Trial) mayRunSmaller() bool {
	return t.Wrong != "" || t.Error.IsShortage() || t.Error.Code == probe.RateLimited
}

// smallerConfigs returns the baseline with the least of each knob that costs something:
// first of those that leave the training as it is, and then of all.
func (t *Tuner) smallerConfigs() (configs []probe.Config) {
	least, last := probe.Config{}, t.study.Defaults
	for _, changes := range []bool{false, true} {
		for _, knob := range probe.KnownKnobs() {
			if knob.Cost != nil && changes == (knob.Changes != probe.ChangesNothing) {
				least[knob.Name] = 0
			}
		}
		if config := t.grid.Nearest(least, t.study.Defaults); !config.Same(last) {
			configs, last = append(configs, config), config
		}
	}
	return configs
}
