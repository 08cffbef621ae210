package tuner_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// A stragglingJob has a batch that takes stall longer than the others, once in so many.
type stragglingJob struct {
	step, load, stall time.Duration
	oneIn, workers    int
}

func straggling(seed uint64, oneIn int, usual, slow time.Duration) func(probe.Config, int) time.Duration {
	rng := rand.New(rand.NewPCG(seed, 1))
	return func(probe.Config, int) time.Duration {
		if rng.IntN(oneIn) == 0 {
			return slow
		}
		return usual
	}
}

func (j stragglingJob) loader(seed uint64) *simulate.Loader {
	return &simulate.Loader{
		Start: 200 * ms, Jitter: 0.05, Noise: 0.02, Step: func(int) time.Duration { return j.step },
		Load: straggling(seed, j.oneIn, j.load, j.load+j.stall),
	}
}

func (j stragglingJob) longRun(t *testing.T, config probe.Config) float64 {
	long := 4 * time.Duration(j.oneIn) * 20 * j.step
	m, err := probe.Measure(t.Context(), j.loader(99), probe.Request{Config: config},
		probe.Plan{MinWindow: long, MaxWindow: long})
	if err != nil {
		t.Fatal(err)
	}
	return m.Rate
}

func TestTheAnswerHasQueuesThatOutlastTheStragglers(t *testing.T) {
	const seeds = 12
	space := studies.Space{{Name: probe.Workers, Values: probe.Values{0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32}}, {
		Name: probe.Prefetch, Values: probe.Values{1, 2, 4, 8},
	}}
	for _, job := range []stragglingJob{
		{step: 12 * ms, load: 50 * ms, stall: 600 * ms, oneIn: 25},
		{step: 5 * ms, load: 10 * ms, stall: 400 * ms, oneIn: 100, workers: 2},
		{step: 30 * ms, load: 80 * ms, stall: 1500 * ms, oneIn: 40, workers: 2},
		{step: 20 * ms, load: 30 * ms, stall: 250 * ms, oneIn: 15},
		{step: 60 * ms, load: 200 * ms, stall: 2000 * ms, oneIn: 30, workers: 1},
	} {
		best, share, confirmed, seconds :=
			job.longRun(t, probe.Config{probe.Workers: 32, probe.Prefetch: 8}), 0.0, 0, 0.0
		for seed := range uint64(seeds) {
			study := tune(t, job.loader(seed), tuner.Options{Definition: studies.Definition{
				Space: space, Defaults: probe.Config{probe.Workers: job.workers, probe.Prefetch: 2}, Seed: seed,
				Host: host.Info{Cores: 8},
			}})
			share += job.longRun(t, study.Best.Config) / best / seeds
			seconds += study.Seconds / seeds
			if study.GainConfirmed {
				confirmed++
			}
		}
		if t.Log(job, share, confirmed, seconds); share < 0.95 || confirmed < seeds*3/4 {
			t.Errorf("%+v: the answers reach %.2f of the best, and %d of %d are confirmed", job, share, confirmed,
				seeds)
		}
	}
}

func TestRareStallsAreNamedOrMeasured(t *testing.T) {
	for seed := range uint64(40) {
		loader := &simulate.Loader{Start: 30 * ms, Load: straggling(seed, 150, 15*ms, 1500*ms)}
		study := tune(t, loader, tuner.Options{Budget: 30 * time.Second, Definition: studies.Definition{
			Space: studies.Space{{Name: probe.Workers, Values: probe.Values{1, 2}}}, Seed: seed,
			Host: host.Info{Cores: 8},
		}})
		isTooFast := study.Baseline.Low > 1/(0.015+1.485/150)
		if isTooFast && study.BudgetNeeded == 0 && !warned(study, advice.RareStalls) {
			t.Errorf("seed %d reports %.0f to %.0f samples/s without a word", seed, study.Baseline.Low,
				study.Baseline.High)
		}
	}
}

func TestTheSearchProbesForLongerOnceItHasMetStragglers(t *testing.T) {
	const stall = 800 * ms
	loader := &simulate.Loader{Start: 30 * ms, Load: straggling(1, 60, 15*ms, stall)}
	study := tune(t, loader, tuner.Options{Budget: 2 * time.Minute, Definition: studies.Definition{
		Space: studies.Space{
			{Name: probe.Workers, Values: probe.Values{1, 2, 3, 4, 6, 8}},
			{Name: probe.BatchSize, Values: probe.Values{8, 16, 32}},
		}, Seed: 1, Host: host.Info{Cores: 8},
	}})
	var stalls int
	var windows []float64
	for _, trial := range study.Trials {
		if stalls >= 2 && trial.Phase == studies.PhaseSearch && trial.State == studies.Complete {
			windows = append(windows, trial.WindowSeconds)
		}
		if trial.LongestStallSeconds > stall.Seconds()/2 {
			stalls++
		}
	}
	if len(windows) < 2 || slices.Min(windows) < 1.5*stall.Seconds() {
		t.Errorf("after two stalls the search measured for %.2f s", windows)
	}
}

// Many workers on few cores stall soon after they start, which looks like stragglers that deep queues would cover.
func TestNoWinnerRestsOnTheModelAlone(t *testing.T) {
	space := studies.Space{
		{Name: probe.Workers, Values: probe.Values{1, 2, 4, 8, 12, 16, 24, 32}},
		{Name: probe.Prefetch, Values: probe.Values{1, 2, 4, 8}},
	}
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 1))
		loader := &simulate.Loader{Start: 200 * ms, Jitter: 0.05, Noise: 0.05, Step: func(int) time.Duration {
			return 6 * ms
		}}
		loader.Load = func(config probe.Config, batch int) time.Duration {
			if workers := config.Int(probe.Workers); batch == 2*workers && rng.IntN(32) < workers {
				return time.Duration(workers) * 100 * ms
			}
			return 70 * ms
		}
		study := tune(t, loader, tuner.Options{Budget: 30 * time.Second, Definition: studies.Definition{
			Space: space, Defaults: probe.Config{probe.Workers: 1, probe.Prefetch: 2}, Seed: seed,
			Host: host.Info{Cores: 8},
		}})
		end := slices.IndexFunc(study.Trials, func(trial studies.Trial) bool {
			return trial.Phase == studies.PhaseConfirm
		})
		var ofWinner, ofAll float64
		for _, trial := range study.Trials[:end] {
			if ofAll = max(ofAll, trial.Rate); trial.Config.Same(study.Trials[end].Config) {
				ofWinner = max(ofWinner, trial.Rate)
			}
		}
		if ofWinner < ofAll/2 {
			t.Errorf("seed %d confirms %s, which reached %.0f samples/s where others reached %.0f", seed,
				study.Trials[end].Config, ofWinner, ofAll)
		}
	}
}
