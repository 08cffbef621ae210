package tuner_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func TestAnAnswerWithDeepQueuesIsConfirmed(t *testing.T) {
	for _, step := range []time.Duration{20 * ms, 100 * ms, 200 * ms} {
		loader := &simulate.Loader{
			Start: 100 * ms, Jitter: 0.02, Load: simulate.PerSample(12 * step), Step: func(int) time.Duration {
				return step
			},
		}
		study := tune(t, loader, tuner.Options{Definition: studies.Definition{
			Space: studies.Space{
				{Name: probe.Workers, Values: probe.Values{2, 16}}, {Name: probe.Prefetch, Values: probe.Values{16}},
			},
			Defaults: probe.Config{probe.Workers: 2, probe.Prefetch: 16}, Seed: 1, Host: host.Info{Cores: 32},
		}})
		if !study.GainConfirmed || math.Abs(study.Best.Rate*step.Seconds()-1) > 0.02 {
			t.Errorf("with steps of %v: %.1f samples/s, gain %+v", step, study.Best.Rate, study.Gain)
		}
	}
}

func TestSlowRoundsLeaveTimeForTheLastConfirmation(t *testing.T) {
	for load := time.Second; load <= 4*time.Second; load += 200 * ms {
		study := tune(t, &simulate.Loader{Start: 200 * ms, Jitter: 0.002, Load: simulate.PerSample(load)},
			tuner.Options{Definition: studies.Definition{
				Space: studies.Space{
					{Name: probe.Workers, Values: probe.Values{2, 4}},
					{Name: probe.Prefetch, Values: probe.Values{1, 2, 4, 8}},
				},
				Defaults: probe.Config{probe.Workers: 2, probe.Prefetch: 2}, Seed: 1, Host: host.Info{Cores: 8},
			}})
		if slices.ContainsFunc(study.Trials, func(trial studies.Trial) bool { return trial.Rough }) ||
			!study.GainConfirmed {
			t.Errorf("with rounds of %v a probe was cut short, or the gain %+v is not confirmed", load, study.Gain)
		}
	}
}
