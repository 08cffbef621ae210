package tuner_test

import (
	"cmp"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

var workerCounts = probe.Values{0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32}

func longRunOf(t *testing.T, job simulate.Job, config probe.Config) float64 {
	long := simulate.Seconds(600 * max(job.Step, job.Load(0, config)/float64(max(1, config.Int(probe.Workers)))))
	m, err := probe.Measure(t.Context(), job.Loader(99, 0), probe.Request{Config: config},
		probe.Plan{MinWindow: long, MaxWindow: long})
	if err != nil {
		t.Fatal(err)
	}
	return m.Rate
}

// The live policy meets the same jobs, in internal/decide/online.
func TestRandomJobsGetAGoodAnswerWithinTheBudget(t *testing.T) {
	const seeds, budget = 25, 30 * time.Second
	for _, kind := range simulate.Kinds() {
		share, gains, confirmed := 0.0, 0, 0
		for seed := range uint64(seeds) {
			job, best := simulate.RandomJob(kind, seed), 0.0
			for _, workers := range workerCounts {
				best = max(best, longRunOf(t, job, probe.Config{probe.Workers: workers, probe.Prefetch: 8}))
			}
			own, loader :=
				probe.Config{probe.Workers: []int{0, 0, 2, 4, 32}[seed%5], probe.Prefetch: 2}, job.Loader(seed, 0.03)
			study := tune(t, loader, tuner.Options{Budget: budget, Definition: tuner.Definition{
				Space: tuner.Space{
					{Name: probe.Workers, Values: workerCounts},
					{Name: probe.Prefetch, Values: probe.Values{1, 2, 4, 8}},
				},
				Defaults: own, Seed: seed, Host: host.Info{Cores: job.Cores},
			}})
			share += longRunOf(t, job, study.Best.Config) / best / seeds
			if best > 2*longRunOf(t, job, own) {
				if gains++; study.GainConfirmed {
					confirmed++
				}
			}
			if took := loader.Now().Seconds() - study.Trials[0].FirstBatchSeconds; took > 1.05*budget.Seconds() {
				t.Errorf("%s, seed %d: it took %.1f s", kind, seed, took)
			}
		}
		t.Logf("%s: %.3f of the best; %d of %d large gains confirmed", kind, share, confirmed, gains)
		if least := map[string]float64{"throttled": 0.88}[kind]; share < cmp.Or(least, 0.95) ||
			least == 0 && confirmed < gains-1 {
			t.Errorf("%s jobs miss their target", kind)
		}
	}
}

func TestALargeGainIsConfirmedInAScriptThatEndsByItself(t *testing.T) {
	const seeds, budget = 60, 30 * time.Second
	confirmed := 0
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 2))
		load, seconds := 0.05+0.4*random.Float64(), 5+25*random.Float64()
		loader := simulate.Job{
			Step: load / (2 + 18*random.Float64()), Load: simulate.Constant(load), Cores: 2, Jitter: 0.03, Start: 0.1,
		}.Loader(seed, 0.03)
		loader.Life, loader.Restart = int(seconds/load), simulate.Seconds(2+6*random.Float64())
		loader.Left = loader.Life
		study := tune(t, loader, tuner.Options{Budget: budget, Definition: tuner.Definition{
			Space: tuner.Space{{Name: probe.Workers, Values: workerCounts}}, Seed: seed, Host: host.Info{Cores: 2},
		}})
		if study.GainConfirmed && study.Finished {
			confirmed++
		}
		if took := loader.Now().Seconds() - study.Trials[0].FirstBatchSeconds; took > 1.05*budget.Seconds() {
			t.Errorf("seed %d took %.1f s", seed, took)
		}
	}
	if t.Log(confirmed); confirmed < seeds*19/20 {
		t.Errorf("%d of %d gains were confirmed", confirmed, seeds)
	}
}
