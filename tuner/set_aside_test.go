package tuner_test

import (
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func TestASlowConfirmationTakesTheTimeThatWasSetAside(t *testing.T) {
	for start, usesIt := range map[time.Duration]bool{0: false, 7 * time.Second: true} {
		loader := &simulate.Loader{Load: simulate.PerSample(100 * ms), Jitter: 0.02}
		study := tune(t, loader, tuner.Options{
			Definition: studies.Definition{
				Space:    studies.Space{{Name: probe.Workers, Values: probe.Values{1, 4}}},
				Defaults: probe.Config{probe.Workers: 1}, Seed: 1,
			},
			Budget:   time.Minute,
			SetAside: func(_, _ float64) time.Duration { return 36 * time.Second },
			Progress: func(p tuner.Progress) {
				if p.Trial.Phase == studies.PhaseConfirm {
					loader.Start = start
				}
			},
		})
		if !study.GainConfirmed || study.Seconds > 60 || study.Seconds > 24 != usesIt {
			t.Errorf("with a start of %v it took %.0f s, and the gain is %+v", start, study.Seconds, study.Gain)
		}
	}
}

func TestANoisyConfirmationLeavesTheCallerPartOfItsTime(t *testing.T) {
	for seed := range uint64(10) {
		study := tune(t, &simulate.Loader{Load: straggling(seed, 20, 8*ms, 250*ms)}, tuner.Options{
			Definition: studies.Definition{
				Space:    studies.Space{{Name: probe.Workers, Values: probe.Values{1, 2}}},
				Defaults: probe.Config{probe.Workers: 1}, Seed: seed + 1,
			},
			Budget:   15 * time.Second,
			SetAside: func(_, _ float64) time.Duration { return 8 * time.Second },
		})
		if !study.Finished || study.Seconds > 12 {
			t.Errorf("seed %d took %.1f s; finished: %v", seed, study.Seconds, study.Finished)
		}
	}
}
