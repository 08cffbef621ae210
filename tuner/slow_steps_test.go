package tuner_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// Each kind of step returns factors with a mean of 1.
var stepKinds = map[string]func(rng *rand.Rand) func() float64{
	"steady": func(rng *rand.Rand) func() float64 { return func() float64 { return 1 + 0.03*rng.NormFloat64() } },
	"drifting": func(rng *rand.Rand) func() float64 {
		level := rng.NormFloat64()
		return func() float64 {
			level = 0.8*level + 0.6*rng.NormFloat64()
			return 1 + 0.05*level + 0.01*rng.NormFloat64()
		}
	},
	"heavy-tailed": func(rng *rand.Rand) func() float64 {
		return func() float64 { return 0.9 + 0.1*math.Exp(rng.NormFloat64()-0.5) }
	},
}

// A slowJob has a step, and a loader of which one worker takes load steps for a batch.
type slowJob struct {
	kind    string
	step    time.Duration
	load    float64
	workers int
}

func (j slowJob) rate(workers int) float64 {
	if workers == 0 {
		return 1 / (j.step.Seconds() * (1 + j.load))
	}
	return 1 / (j.step.Seconds() * max(1, j.load/float64(workers)))
}

func (j slowJob) tune(t *testing.T, seed uint64) *studies.Study {
	factor := stepKinds[j.kind](rand.New(rand.NewPCG(seed, 7)))
	loader := &simulate.Loader{
		Load: simulate.PerSample(time.Duration(j.load * float64(j.step))), Jitter: 0.02, Noise: 0.01, Start: 30 * ms,
		Step: func(int) time.Duration {
			return time.Duration(factor() * float64(j.step))
		}, Can: probe.Abilities{Supply: true, Cached: true},
	}
	var counts probe.Values
	for n := range 33 {
		counts = append(counts, n)
	}
	return tune(t, loader, tuner.Options{Definition: studies.Definition{
		Space: studies.Space{
			{Name: probe.Workers, Values: counts}, {Name: probe.Prefetch, Values: probe.Values{1, 2, 4, 8}},
		},
		Defaults: probe.Config{probe.Workers: j.workers, probe.Prefetch: 2}, Seed: seed, Host: host.Info{Cores: 8},
	}})
}

func drawJob(kind string, seed uint64, starved func(*rand.Rand) float64) slowJob {
	rng := rand.New(rand.NewPCG(seed, 3))
	j := slowJob{
		kind: kind, step: []time.Duration{300 * ms, time.Second, 2 * time.Second}[seed%3], workers: rng.IntN(3),
	}
	if j.load = starved(rng) * float64(j.workers); j.workers == 0 {
		j.load = max(0.001, starved(rng)-1)
	}
	return j
}

const simulatedStudies = 300

func TestAStarvedSlowStepGetsAConfirmedAnswerThatHolds(t *testing.T) {
	for kind := range stepKinds {
		counts := map[string]int{}
		count := func(what string, holds bool) {
			if holds {
				counts[what]++
			}
		}
		for seed := range uint64(simulatedStudies) {
			j := drawJob(kind, seed, func(rng *rand.Rand) float64 { return 2 + 3*rng.Float64() })
			study := j.tune(t, seed)
			if !study.GainConfirmed {
				continue
			}
			workers := study.Best.Config.Int(probe.Workers)
			rate, gain := j.rate(workers), j.rate(workers)/j.rate(j.workers)
			count("confirmed", true)
			count("rate covered", study.Best.Low <= rate && rate <= study.Best.High)
			count("gain covered", study.Gain.Low <= gain && gain <= study.Gain.High)
			count("fed", rate > 0.97*j.rate(32))
			count("few workers", workers <= int(math.Ceil(j.load))+2)
			count("quick", study.Seconds <= 90)
			count("narrow", study.Best.High/study.Best.Low <= 1.15)
		}
		t.Log(kind, counts)
		for what, least := range map[string]float64{
			"confirmed": 0.95, "rate covered": 0.93, "gain covered": 0.93, "fed": 0.95, "few workers": 0.95,
		} {
			if float64(counts[what]) < least*simulatedStudies {
				t.Errorf("%s steps: %q held in %d of %d studies", kind, what, counts[what], simulatedStudies)
			}
		}
	}
}

func TestAFedJobIsToldSoSoonAndKeepsItsSettings(t *testing.T) {
	for kind := range stepKinds {
		for seed := range uint64(60) {
			step := []time.Duration{20 * ms, 300 * ms, time.Second, 2 * time.Second, 3 * time.Second}[seed%5]
			j := slowJob{kind: kind, step: step, load: 0.7, workers: []int{1, 2, 4, 8, 16, 32}[seed%6]}
			study := j.tune(t, seed)
			name := fmt.Sprintf("%+v", j)
			if study.Fed == nil || !study.Best.Config.Equal(study.Defaults) || !study.Finished ||
				len(study.Warnings) > 0 {
				t.Fatalf("%s: the answer is %s, with %v", name, study.Best.Config, study.Warnings)
			}
			if took := study.Seconds - study.Trials[0].FirstBatchSeconds; took > 20 {
				t.Errorf("%s took %.0f s", name, took)
			}
			if enough := study.Fed.EnoughWorkers; j.workers >= 4 && (enough < 1 || enough > 2) {
				t.Errorf("%s: %d workers are said to be enough", name, enough)
			}
		}
	}
}

// Its workers all wait for one store, so that more of them gain nothing.
func TestNoGainIsConfirmedWhereThereIsNone(t *testing.T) {
	for kind := range stepKinds {
		wrong := 0
		for seed := range uint64(simulatedStudies) {
			step, factor :=
				[]time.Duration{300 * ms, time.Second}[seed%2], stepKinds[kind](rand.New(rand.NewPCG(seed, 7)))
			loader := &simulate.Loader{
				Load: func(c probe.Config, _ int) time.Duration {
					return step * 3 / 2 * time.Duration(c.Int(probe.Workers))
				}, Jitter: 0.03, Noise: 0.01,
				Step: func(int) time.Duration {
					return time.Duration(factor() * float64(step))
				}, Can: probe.Abilities{Supply: true},
			}
			study := tune(t, loader, tuner.Options{Definition: studies.Definition{
				Space: studies.Space{{Name: probe.Workers, Values: probe.Values{1, 2, 3, 4, 6, 8}}}, Seed: seed,
				Host: host.Info{Cores: 8},
			}})
			if study.GainConfirmed {
				wrong++
			}
		}
		if t.Log(kind, wrong); wrong > simulatedStudies*25/1000 {
			t.Errorf("%s steps: %d of %d studies confirmed a gain", kind, wrong, simulatedStudies)
		}
	}
}
