package tuner_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// needing is a loader that gains from each of up to 32 workers, and needs 100 of a resource and 50 more for each.
func needing(resource host.Resource, limit int64) *simulate.Loader {
	loader := onCores(32)
	loader.Usage = func(c probe.Config) (usage host.Usage) {
		*usage.Resources.Of(resource) = host.Use{Used: 100 + 50*int64(c.Int(probe.Workers)), Limit: limit}
		return usage
	}
	return loader
}

func count(trials []studies.Trial, matches func(studies.Trial) bool) int {
	return len(slices.DeleteFunc(slices.Clone(trials), func(t studies.Trial) bool { return !matches(t) }))
}

func isBad(t studies.Trial) bool { return t.State == studies.Failed || t.OverLimit != nil }

func TestTheAnswerKeepsHeadroomOnEveryResource(t *testing.T) {
	for _, resource := range host.AllResources() {
		// 8 workers would fit in 520, and leave less than a fifth of it.
		study := tune(t, needing(resource, 520), options(32, 1))
		if study.Best.Config.Int(probe.Workers) != 6 || !warned(study, "over_limit") {
			t.Errorf("%s: the answer is %s, with warnings %v", resource, study.Best.Config, study.Warnings)
		}
	}
}

func TestWhatCannotFitIsNotProbed(t *testing.T) {
	for seed := range uint64(10) {
		o := options(4, seed) // the first guess is then far below the limit
		o.Limits.MemoryBytes = 900
		study := tune(t, needing(host.Memory, 1<<40), o)
		if over := count(study.Trials, isBad); over > 0 || study.Best.Config.Int(probe.Workers) != 12 {
			t.Errorf("seed %d: %d trials were over the limit, and the answer is %s", seed, over, study.Best.Config)
		}
	}
}

func TestCoresAndTheFirstBatchCanBeLimited(t *testing.T) {
	loader := onCores(32)
	loader.Usage = func(c probe.Config) host.Usage { return host.Usage{Cores: float64(max(1, c.Int(probe.Workers)))} }
	o := options(32, 1)
	o.Limits = studies.Limits{Cores: 4, FirstBatch: 180 * ms}
	if best := tune(t, loader, o).Best; best.Config.Int(probe.Workers) != 4 || best.FirstBatchSeconds > 0.18 {
		t.Errorf("the answer is %+v", best)
	}
	o.Limits.FirstBatch = ms
	if _, err := tuner.Tune(t.Context(), loader, o); !errors.Is(err, tuner.ErrNoAnswer) ||
		!strings.Contains(err.Error(), "--max-first-batch is 1ms") {
		t.Errorf("when nothing fits: %v", err)
	}
}

func TestABaselineOverALimitIsComparedWithAndNotKept(t *testing.T) {
	o := options(32, 1)
	o.Defaults[probe.Workers] = 8
	if study := tune(t, needing(host.Memory, 520), o); study.Best.Config.Int(probe.Workers) != 6 ||
		study.Gain.Ratio > 1 {
		t.Errorf("the answer is %s, with a gain of %v", study.Best.Config, study.Gain)
	}
}

func TestAModelThatFillsTheGPUStillGetsAnAnswerAtItsOwnBatchSize(t *testing.T) {
	loader := onCores(4)
	loader.Step = func(int) time.Duration { return 40 * ms } // so that larger batches are faster
	loader.Usage = func(c probe.Config) host.Usage {
		return host.Usage{
			Resources: host.Resources{GPUMemory: host.Use{Used: 74 + int64(c.Int(probe.BatchSize))/2, Limit: 100}},
		}
	}
	if study := tune(t, loader, options(4, 1)); study.Best.Config.Int(probe.BatchSize) != 16 ||
		!warned(study, "gpu_nearly_full") {
		t.Errorf("the answer is %s, with warnings %v", study.Best.Config, study.Warnings)
	}
}

func TestTheBestNextToAFailingRegionIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		code := rapid.SampledFrom([]string{probe.OutOfMemory, probe.SharedMemory, probe.Crashed, probe.Timeout}).
			Draw(t, "code")
		most := rapid.SampledFrom([]int{2, 3, 4, 6, 8, 12}).Draw(t, "most")
		byQueue := rapid.Bool().Draw(t, "byQueue")
		loader := onCores(16)
		loader.Fail = func(c probe.Config) error {
			workers := c.Int(probe.Workers)
			if !byQueue && workers > most || byQueue && workers*c.Int(probe.Prefetch)*c.Int(probe.BatchSize) > most*8 {
				return &probe.Failure{Code: code, Message: "too much"}
			}
			return nil
		}
		o := options(16, rapid.Uint64().Draw(t, "seed"))
		study, err := tuner.Tune(context.Background(), loader, o)
		if err != nil {
			t.Fatal(err)
		}
		if failed := count(study.Trials, isBad); study.Best.Config.Int(probe.Workers) != most || failed > 14 ||
			study.Seconds > 121 {
			t.Fatalf("the answer is %s, after %d failures and %.0f s", study.Best.Config, failed, study.Seconds)
		}
	})
}

func TestOneBadValueOfASwitchClosesNothingElse(t *testing.T) {
	loader := onCores(16)
	loader.Fail = func(c probe.Config) error {
		if c["pin_memory"] == true {
			return errors.New("no")
		}
		return nil
	}
	for seed := range uint64(10) {
		o := options(16, seed)
		o.Space, o.Defaults["pin_memory"] =
			append(o.Space, studies.Knob{Name: "pin_memory", Values: probe.Values{false, true}}), false
		if study := tune(t, loader, o); study.Best.Config.Int(probe.Workers) != 16 || count(study.Trials, isBad) > 4 {
			t.Errorf("seed %d: %s after %d failures", seed, study.Best.Config, count(study.Trials, isBad))
		}
	}
}

func TestABaselineThatRunsOutIsReplacedBySmallerSettings(t *testing.T) {
	loader := onCores(16)
	loader.Fail = func(c probe.Config) error {
		if c.Int(probe.Workers) > 4 {
			return errors.New("worker is killed by signal: Bus error")
		}
		return nil
	}
	o := options(16, 1)
	o.Defaults[probe.Workers] = 16
	study := tune(t, loader, o)
	if study.Best.Config.Int(probe.Workers) != 4 || study.Baseline != nil || !study.Finished ||
		!warned(study, "baseline_failed") || !warned(study, probe.SharedMemory) {
		t.Errorf("the answer is %+v, with warnings %v", study.Best, study.Warnings)
	}
}

func TestWorkersThatCannotStartAreTriedOnce(t *testing.T) {
	loader := onCores(16)
	loader.Fail = func(c probe.Config) error {
		if !c.InProcess() {
			return errors.New("Can't pickle <function <lambda>>")
		}
		return nil
	}
	if study := tune(t, loader, options(16, 1)); count(study.Trials, isBad) != 1 || !warned(study, probe.WorkerStart) {
		t.Errorf("%d failures, with warnings %v", count(study.Trials, isBad), study.Warnings)
	}
}

func TestARefusedProbeIsRepeatedAfterThePauseThatTheServerAskedFor(t *testing.T) {
	loader := onCores(16)
	var refusedAt time.Duration
	loader.Fail = func(probe.Config) error {
		if len(loader.Runs) == 2 {
			refusedAt = loader.Now()
		}
		if refusedAt > 0 && loader.Now() < refusedAt+20*time.Second {
			return &probe.Failure{Code: probe.RateLimited, Message: "429", RetryAfter: 20 * time.Second}
		}
		return nil
	}
	study := tune(t, loader, options(16, 1))
	if again := study.Trials[2]; count(study.Trials, isBad) != 1 || !again.Config.Equal(study.Trials[1].Config) ||
		study.Best.Config.Int(probe.Workers) != 16 {
		t.Errorf("%d failures, then %s; the answer is %s", count(study.Trials, isBad), again.Config, study.Best.Config)
	}

	loader, refusedAt = onCores(16), 0
	loader.Fail = func(probe.Config) error {
		if len(loader.Runs) > 2 {
			return &probe.Failure{Code: probe.RateLimited, Message: "429", RetryAfter: time.Hour}
		}
		return nil
	}
	if study := tune(t, loader, options(16, 1)); len(study.Trials) != 3 || loader.Now() > time.Minute {
		t.Errorf("asked to wait an hour, it made %d trials in %s", len(study.Trials), loader.Now())
	}
}

func TestASoakShowsARateThatFalls(t *testing.T) {
	for _, slowing := range []float64{0, 1e-4} {
		loader := onCores(4)
		steady := loader.Load
		loader.Load = func(c probe.Config, batch int) time.Duration {
			return time.Duration(float64(steady(c, batch)) * (1 + slowing*float64(batch)))
		}
		o := options(4, 1)
		o.Storage = database(t)
		unsoaked := tune(t, loader, o)
		o.Soak = 5 * time.Minute
		study := tune(t, loader, o)
		if len(study.Trials) != len(unsoaked.Trials)+1 || study.Soak.Seconds < 300 ||
			warned(study, "rate_falling") != (slowing > 0) || study.Best.Rate != unsoaked.Best.Rate {
			t.Errorf("slowing by %g: %+v, with warnings %v", slowing, study.Soak, study.Warnings)
		}
		if again := tune(t, loader, o); len(again.Trials) != len(study.Trials) {
			t.Error("it was soaked twice")
		}
	}
}

func TestAnAnswerThatFailsItsSoakIsGivenUp(t *testing.T) {
	loader, o := onCores(4), options(4, 1)
	o.Storage, o.Soak = database(t), time.Minute
	var doomed probe.Config
	o.Progress = func(p tuner.Progress) {
		if p.Trial.Phase == studies.PhaseSoak && doomed == nil {
			doomed = p.Trial.Config
		}
	}
	loader.Fail = func(c probe.Config) error {
		if c.Equal(doomed) {
			return errors.New("MemoryError")
		}
		return nil
	}
	if study := tune(t, loader, o); study.Best.Config.Equal(doomed) || study.Finished || !warned(study, "soak_failed") {
		t.Errorf("the answer is %s, with warnings %v", study.Best.Config, study.Warnings)
	}
	if study := tune(t, loader, o); study.Best.Config.Equal(doomed) || !study.Finished || study.Soak == nil {
		t.Errorf("after a resume the answer is %s, with warnings %v", study.Best.Config, study.Warnings)
	}
}

func TestGPUMemoryThatRisesDuringAStudyRulesOutNoWorkers(t *testing.T) {
	loader := onCores(4)
	loader.Usage = func(probe.Config) host.Usage {
		return host.Usage{
			Resources: host.Resources{GPUMemory: host.Use{Used: min(95, 80+5*int64(len(loader.Runs))), Limit: 100}},
		}
	}
	o := options(8, 1)
	o.Space[slices.IndexFunc(o.Space, func(k studies.Knob) bool {
		return k.Name == probe.BatchSize
	})].Values = probe.Values{o.Defaults[probe.BatchSize]}
	if study := tune(t, loader, o); !study.GainConfirmed || warned(study, advice.OverLimit) {
		t.Errorf("the answer is %s, with warnings %v", study.Best.Config, study.Warnings)
	}
}
