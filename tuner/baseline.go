package tuner

import (
	"context"
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// baseline makes sure that one trial has a rate, from which the search can start.
// If the user's own settings take more than there is, smaller ones stand in.
func (r *run) baseline(ctx context.Context) error {
	if slices.ContainsFunc(r.study.Trials, Trial.usable) || r.left() <= 0 {
		return nil
	}
	trial, err := r.measureFirst(ctx, r.study.Defaults, PhaseBaseline)
	failure := trial.Error
	for _, config := range r.smallerConfigs() {
		if err != nil || trial.Error == nil || trial.Wrong == "" && !trial.Error.IsShortage() && trial.Error.Code != probe.RateLimited || r.left() <= 0 {
			break
		}
		trial, err = r.measureFirst(ctx, config, PhaseSearch)
	}
	if err == nil && trial.Error != nil {
		err = fmt.Errorf("the baseline (%s) failed: %w", r.study.Defaults, failure)
	}
	if err != nil {
		return err
	}
	return r.storeVersions() // the factory may have imported more
}

func (r *run) measureFirst(ctx context.Context, config probe.Config, phase string) (Trial, error) {
	for {
		plan := r.searchPlan(config, r.options.Budget/3)
		trial, err := r.measure(ctx, Trial{Config: config, Phase: phase}, plan)
		if err != nil || !trial.Repeated || r.left() <= 0 {
			return trial, err
		}
	}
}

// smallerConfigs returns the baseline with the fewest workers and shallowest
// queues of the space, and then with the smallest batch and buffer too.
func (r *run) smallerConfigs() (configs []probe.Config) {
	least := probe.Config{}
	last := r.grid.locate(r.study.Defaults)
	for _, knobs := range [][]string{{probe.Workers, probe.Prefetch}, {probe.BatchSize, probe.BufferSize}} {
		for _, knob := range knobs {
			least[knob] = 0
		}
		if p := r.grid.nearest(least, r.study.Defaults); !slices.Equal(p, last) {
			configs, last = append(configs, r.grid.space.config(p)), p
		}
	}
	return configs
}
