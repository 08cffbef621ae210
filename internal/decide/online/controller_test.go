package online

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
)

var none, two = Settings{Workers: 0, Prefetch: 2}, Settings{Workers: 2, Prefetch: 2}

func after(moment, first, second float64) func(float64, probe.Config) float64 {
	return func(now float64, _ probe.Config) float64 {
		if now > moment {
			return second
		}
		return first
	}
}

func TestItComesCloseToTheBestFixedSettings(t *testing.T) {
	// Past 8 connections this store is slower for all.
	throttled := func(_ float64, config probe.Config) float64 {
		workers := config.Int(probe.Workers)
		return 2 * max(1, math.Pow(float64(workers)/8, 1.5))
	}
	for name, c := range map[string]struct {
		job     job
		own     Settings
		batches int
		most    float64
	}{
		"starved without workers": {*jobOf(simulate.Job{Step: 0.1, Load: simulate.Constant(0.4)}), none, 900, 1.05},
		"starved with two":        {*jobOf(simulate.Job{Step: 0.1, Load: simulate.Constant(1)}), two, 900, 1.1},
		"a slow step":             {*jobOf(simulate.Job{Step: 2, Load: simulate.Constant(10)}), none, 900, 1.05},
		"the store slows": {
			*jobOf(simulate.Job{Step: 0.05, Load: after(45, 0.1, 0.8)}), Settings{Workers: 3, Prefetch: 2}, 1800, 1.15,
		},
		"bound by the CPU": {
			*jobOf(simulate.Job{Step: 0.002, Load: simulate.Constant(0.1), CPU: 1}), none, 3600, 1.05,
		},
		"far too many": {
			*jobOf(simulate.Job{Step: 0.002, Load: simulate.Constant(0.1), CPU: 1}),
			Settings{Workers: 32, Prefetch: 2}, 20_000, 1.1,
		},
		"stragglers": {
			*jobOf(simulate.Job{Step: 0.05, Load: simulate.Constant(0.1), Stragglers: 30}), two, 6000, 1.1,
		},
		"a store that throttles": {*jobOf(simulate.Job{Step: 0.05, Load: throttled}), two, 8000, 1.2},
	} {
		const seeds = 6
		var ratios []float64
		for seed := range uint64(seeds) {
			j := c.job
			j.Jitter = 0.15
			best := j.best(c.batches, seed)
			ratios = append(ratios, j.run(c.own, &Bounds{}, c.batches, seed)/best)
		}
		if mean := stat.Mean(ratios, nil); mean > c.most || slices.Max(ratios) > c.most+0.1 {
			t.Errorf("%s: %.2f of the best", name, ratios)
		}
		t.Logf("%s: %.3f of the best", name, stat.Mean(ratios, nil))
	}
}

func TestWorkersThatDeliverNothingGetNoCreditForAFasterStore(t *testing.T) {
	for moment := 1.0; moment < 6; moment += 0.5 {
		j := *jobOf(simulate.Job{Step: 0.1, Load: after(moment, 0.4, 0.3)})
		j.isInvalid = true
		if j.run(none, &Bounds{}, 600, 0); len(j.tried) < 2 || len(j.changes) > 0 {
			t.Errorf("after trying %v it kept %v", j.tried, j.changes)
		}
	}
}

func TestDataThatSlowsIsNotTakenForStragglers(t *testing.T) {
	for moment := 20.0; moment < 22; moment += 0.25 {
		j := *jobOf(simulate.Job{Step: 0.1, Load: after(moment, 0.2, 1.6)})
		if j.run(Settings{Workers: 3, Prefetch: 2}, &Bounds{}, 600, 1); len(j.tried) != 2 || j.tried[1].Workers < 18 ||
			j.at[1] > moment+10 {
			t.Errorf("slow from %g s, it tried %v at %.0f s", moment, j.tried, j.at)
		}
	}
}

func TestAFedJobIsLeftAlone(t *testing.T) {
	for _, own := range []Settings{none, SettingsOf(16, 2)} {
		j := *jobOf(simulate.Job{Step: 0.1, Load: simulate.Constant(0.001 + 0.02*float64(own.Workers)), Jitter: 0.3})
		if j.run(own, &Bounds{}, 20_000, 1); len(j.tried) > 1 {
			t.Errorf("it tried %v", j.tried)
		}
	}
}

func TestItGivesBackWhatAWarmCacheNoLongerNeedsAndStartsAgain(t *testing.T) {
	j := *jobOf(simulate.Job{Step: 0.1, Jitter: 0.1, Load: func(now float64, _ probe.Config) float64 {
		if 100 < now && now < 400 {
			return 0.05
		}
		return 1
	}})
	j.run(two, &Bounds{}, 5000, 1)
	var workers []int
	for _, change := range j.changes {
		workers = append(workers, change.To.Workers)
	}
	if !slices.Contains(workers, 2) || workers[0] < 10 || workers[len(workers)-1] < 10 || slices.Min(workers) < 2 ||
		len(workers) > 5 {
		t.Errorf("the workers went %v", workers)
	}
}

func TestItDoesNotSwing(t *testing.T) {
	const hours = 3
	drifting := func(now float64, _ probe.Config) float64 { return 0.5 * (1 + 0.25*math.Sin(now/200)) }
	limited := func(_ float64, config probe.Config) float64 {
		workers := config.Int(probe.Workers)
		return 0.2 * float64(max(4, workers))
	}
	for name, j := range map[string]simulate.Job{
		"noisy": {Load: simulate.Constant(0.5), Jitter: 0.6}, "drifting": {Load: drifting, Jitter: 0.2},
		"stragglers":       {Load: simulate.Constant(0.3), Jitter: 0.2, Stragglers: 100},
		"a full link":      {Load: limited, Jitter: 0.3},
		"bound by the CPU": {Load: simulate.Constant(0.8), CPU: 1, Jitter: 0.3},
	} {
		for seed := range uint64(2) {
			j := jobOf(j)
			j.Step = 0.1
			took := j.run(two, &Bounds{}, hours*36_000, seed)
			// After the first hour it has learnt what does not pay.
			late := len(j.at) - slices.IndexFunc(append(j.at, math.Inf(1)), func(at float64) bool { return at > 3600 })
			if perHour := float64(late) / (took/3600 - 1); perHour > 8 {
				t.Errorf("%s: %.0f changes of workers an hour: %v", name, perHour, j.tried[len(j.tried)-late:])
				break
			}
		}
	}
}

func TestItKeepsItsBounds(t *testing.T) {
	spec := func(knob, text string) studies.Spec { s, _ := studies.ParseSpec(knob, text); return s }
	starved := *jobOf(simulate.Job{Step: 0.1, Load: simulate.Constant(2), Stragglers: 50})
	j := starved
	j.run(none,
		&Bounds{
			Specs: map[string]studies.Spec{
				probe.Workers: spec(probe.Workers, "0,3,5"), probe.Prefetch: spec(probe.Prefetch, "3"),
			},
		}, 2000, 1)
	if slices.ContainsFunc(j.tried, func(s Settings) bool {
		return !slices.Contains([]Settings{none, SettingsOf(3, 3), SettingsOf(5, 3)}, s)
	}) || j.control.Good.Workers != 5 {
		t.Errorf("within the ranges it tried %v", j.tried)
	}

	j = starved
	j.memory = func(_ float64, s Settings) int64 { return 1000 - 100*int64(s.Workers) }
	j.run(two, &Bounds{}, 2000, 1)
	if want := []Settings{two, SettingsOf(8, 2)}; !slices.Equal(j.tried, want) || j.control.Tight != "memory" {
		t.Errorf("with room for ten workers, the old ones among them, it tried %v", j.tried)
	}
}

func TestItShrinksBeforeMemoryRunsOut(t *testing.T) {
	j := *jobOf(simulate.Job{Step: 0.1, Load: simulate.Constant(1)})
	j.memory = func(now float64, s Settings) int64 { return 2000 - 100*int64(s.Workers) - 10*int64(min(now, 150)) }
	j.run(two, &Bounds{}, 3000, 1)
	if last := j.changes[len(j.changes)-1]; j.changes[0].To.Workers < 10 || last.To.Workers > 5 ||
		last.To.Workers < 2 || last.Cause != "memory is running short" {
		t.Errorf("%+v", j.changes)
	}
}

func TestTheJobsOwnWorkersGetEqualShares(t *testing.T) {
	own, starved := SettingsOf(3, 2), *jobOf(simulate.Job{Step: 0.1, Load: simulate.Constant(1.3)})
	j := starved
	j.run(own, &Bounds{}, 3000, 1)
	if j.control.Good.Workers < 12 || slices.ContainsFunc(j.tried, func(s Settings) bool { return s.Workers%3 != 0 }) {
		t.Errorf("it tried %v", j.tried)
	}
	j = starved
	if j.run(own, &Bounds{Stream: true, FixedWorkers: true}, 3000, 1); len(j.tried) > 1 {
		t.Errorf("a stream with workers of its own got %v", j.tried)
	}
}

func TestTheTimeSavedIsTrueAndTheRecordDoesNotGrow(t *testing.T) {
	for name, load := range map[string]func(float64, probe.Config) float64{
		"steady": simulate.Constant(0.4), "a cache warms": after(10, 0.4, 0.15),
	} {
		tuned := *jobOf(simulate.Job{Step: 0.1, Load: load, Jitter: 0.05})
		plain := tuned
		saved := plain.run(none, nil, 100_000, 1) - tuned.run(none, &Bounds{}, 100_000, 1)
		if math.Abs(tuned.control.History.saved/saved-1) > 0.1 {
			t.Errorf("%s: it claims %.0f s of %.0f", name, tuned.control.History.saved, saved)
		}
		timeline := tuned.control.History.Timeline(1)
		if n := len(timeline); n > mostMoments || n < mostMoments/2 || tuned.now-timeline[n-1].Seconds > 1 ||
			len(tuned.control.recent) > 10*keptSeconds+1 {
			t.Errorf("%s: %d moments, and %d reports", name, n, len(tuned.control.recent))
		}
	}
}

// A study meets the same jobs, in package tuner.
func TestRandomJobsComeCloseToTheBestFixedSettings(t *testing.T) {
	const seeds = 12
	for _, kind := range simulate.Kinds() {
		ratios := make([]float64, seeds)
		for seed := range uint64(seeds) {
			j := jobOf(simulate.RandomJob(kind, seed))
			own := []Settings{none, none, two}[seed%3]
			if j.PassBatches > 0 {
				own = none
			}
			const seconds, measured = 120, 2000
			each := jobOf(j.Job).best(measured, seed) / measured
			batches := int(seconds / each)
			ratios[seed] = j.run(own, &Bounds{}, batches, seed) / (each * float64(batches))
		}
		if t.Logf("%s: %.2f", kind, ratios); stat.Mean(ratios, nil) > 1.15 {
			t.Errorf("%s jobs take %.2f of the best time", kind, stat.Mean(ratios, nil))
		}
	}
}

func TestAStarvedJobKeepsItsFirstChangeWithinFiveSeconds(t *testing.T) {
	for _, load := range []float64{0.05, 0.2, 0.5, 0.85} {
		j := jobOf(simulate.Job{Step: 0.04, Load: simulate.Constant(load), Jitter: 0.1})
		if j.run(none, &Bounds{}, 600, 1); len(j.keptAt) == 0 || j.keptAt[0]-load > 5 {
			t.Errorf("with batches of %g s it kept changes at %.1f s", load, j.keptAt)
		}
	}
}

func TestWorkersThatStartForEveryFewBatchesAreKeptAlive(t *testing.T) {
	for _, canPersist := range []bool{true, false} {
		j := jobOf(simulate.Job{Step: 0.02, Load: simulate.Constant(0.002), PassBatches: 2, Start: 0.06})
		if j.run(two, &Bounds{CanPersist: canPersist}, 2000, 1); j.control.Good.Added.Persistent != canPersist ||
			j.control.Good.Workers != 2 {
			t.Errorf("it tried %v", j.tried)
		}
		if waiting, starting := j.control.History.Shares(); !canPersist && (waiting < 0.5 || starting < 0.9*waiting) {
			t.Errorf("it waits %.2f of the time, and %.2f for passes to start", waiting, starting)
		}
	}
}

func TestAPassOfOneBatchGetsNoWorkers(t *testing.T) {
	j := jobOf(simulate.Job{Step: 0.01, Load: simulate.Constant(0.04), PassBatches: 1})
	if j.run(none, &Bounds{}, 2000, 1); len(j.tried) > 1 {
		t.Errorf("it tried %v", j.tried)
	}
}

func TestTheWaitForAnotherLoaderIsNotTakenForTheStep(t *testing.T) {
	c := NewController(none, none, Bounds{})
	r := Report{
		Settings: none, Steady: true, Batches: 10, Samples: 10, Seconds: 0.9, Wait: 0.4, LongWait: 0.4, Others: 0.4,
		Load: 0.4, TypicalLoad: 0.04,
	}
	for range 3 {
		c.Observe(r, func() Headroom { return Headroom{Cores: cores} })
	}
	if c.Wanted.Workers != 5 {
		t.Errorf("it wants %v", c.Wanted)
	}
}

func TestDeepQueuesAreGivenUpWhenMemoryRunsShort(t *testing.T) {
	c := NewController(two, SettingsOf(2, 16), Bounds{})
	r := Report{Settings: c.Good, Steady: true, Batches: 10, Samples: 10, Seconds: 1}
	if c.Observe(r, func() Headroom { return Headroom{Cores: cores, Short: "memory"} }); c.Wanted != two {
		t.Errorf("it wants %v", c.Wanted)
	}
}

func TestARetreatKeepsTheBounds(t *testing.T) {
	workers, _ := studies.ParseSpec(probe.Workers, "0,3,16")
	prefetch, _ := studies.ParseSpec(probe.Prefetch, "4")
	c := NewController(none, SettingsOf(16, 4),
		Bounds{Specs: map[string]studies.Spec{probe.Workers: workers, probe.Prefetch: prefetch}})
	r := Report{Settings: c.Good, Steady: true, Batches: 10, Samples: 10, Seconds: 1}
	if c.Observe(r, func() Headroom { return Headroom{Cores: cores, Short: "memory"} }); c.Wanted != SettingsOf(3, 4) {
		t.Errorf("it wants %v", c.Wanted)
	}
}

func TestADeeperQueueThatIsSlowerIsDropped(t *testing.T) {
	c, hasTried := NewController(two, two, Bounds{}), false
	for range 200 {
		r := Report{
			Settings: c.Wanted, Steady: true, Batches: 10, Samples: 10, Validated: 10, Seconds: 1, Wait: 0.2,
			LongWait: 0.2, Load: 0.5, TypicalLoad: 0.05,
		}
		if c.Wanted.Prefetch > 2 {
			r.Seconds, hasTried = 1.19, true
		}
		if change := c.Observe(r, func() Headroom { return Headroom{Cores: cores} }); change != nil {
			t.Fatalf("it kept %+v", change)
		}
	}
	if !hasTried {
		t.Error("it tried no deeper queue")
	}
}

func TestNoTimeIsSavedByAJobThatRanSlower(t *testing.T) {
	for name, j := range map[string]simulate.Job{
		"throttled":    {Step: 0.01, Load: simulate.Shared(0.1, 1, 1.3), Jitter: 0.1},
		"a slow start": {Step: 0.05, Load: after(3, 0.3, 0.001), Receiving: 0.02, Jitter: 0.1},
	} {
		for seed := range uint64(5) {
			tuned := jobOf(j)
			truth := jobOf(j).run(none, nil, 500, seed) - tuned.run(none, &Bounds{}, 500, seed)
			if saved, _ := tuned.control.History.Saved(); saved > max(0, truth)+0.5 {
				t.Errorf("%s: it claims %.1f s of %.1f", name, saved, truth)
			}
		}
	}
}
