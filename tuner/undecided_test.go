package tuner_test

import (
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func TestAStudyUsesItsBudgetBeforeItAsksForMore(t *testing.T) {
	for seed := range uint64(20) {
		loader := &simulate.Loader{Load: simulate.PerSample(10 * ms)}
		study := tune(t, loader, tuner.Options{
			Definition: studies.Definition{
				Space:    studies.Space{{Name: probe.Workers, Values: probe.Values{1, 4}}},
				Defaults: probe.Config{probe.Workers: 1}, Seed: seed + 1,
			},
			Budget: 2 * time.Minute,
			Progress: func(p tuner.Progress) {
				if p.Trial.Phase == studies.PhaseConfirm { // the machine gets busy once the repeats are fixed
					loader.Noise = 0.2
				}
			},
		})
		if study.BudgetNeeded > 0 || !study.GainConfirmed {
			t.Errorf("seed %d ends after %.0f s and %d repeats, with the gain %+v, and asks for %.0f s", seed,
				study.Seconds, study.Best.Probes, study.Gain, study.BudgetNeeded)
		}
	}
}
