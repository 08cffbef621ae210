package live

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

var none, two = Settings{Workers: 0, Prefetch: 2}, Settings{Workers: 2, Prefetch: 2}

func after(moment, first, second float64) func(float64, int) float64 {
	return func(now float64, _ int) float64 {
		if now > moment {
			return second
		}
		return first
	}
}

func TestItComesCloseToTheBestFixedSettings(t *testing.T) {
	// Past 8 connections this store is slower for all.
	throttled := func(_ float64, workers int) float64 { return 2 * max(1, math.Pow(float64(workers)/8, 1.5)) }
	for name, c := range map[string]struct {
		job     job
		own     Settings
		batches int
		most    float64
	}{
		"starved without workers": {job{step: 0.1, load: constant(0.4)}, none, 900, 1.05},
		"starved with two":        {job{step: 0.1, load: constant(1)}, two, 900, 1.1},
		"a slow step":             {job{step: 2, load: constant(10)}, none, 900, 1.05},
		"the store slows":         {job{step: 0.05, load: after(45, 0.1, 0.8)}, Settings{Workers: 3, Prefetch: 2}, 1800, 1.15},
		"bound by the CPU":        {job{step: 0.002, load: constant(0.1), cpu: 1}, none, 3600, 1.05},
		"far too many":            {job{step: 0.002, load: constant(0.1), cpu: 1}, Settings{Workers: 32, Prefetch: 2}, 20_000, 1.1},
		"stragglers":              {job{step: 0.05, load: constant(0.1), stragglers: 30}, two, 6000, 1.1},
		"a store that throttles":  {job{step: 0.05, load: throttled}, two, 8000, 1.2},
	} {
		const seeds = 6
		var ratios []float64
		for seed := range uint64(seeds) {
			j := c.job
			j.noise = 0.15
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
		j := job{step: 0.1, load: after(moment, 0.4, 0.3), isInvalid: true}
		if j.run(none, &Bounds{}, 600, 0); len(j.tried) < 2 || len(j.changes) > 0 {
			t.Errorf("after trying %v it kept %v", j.tried, j.changes)
		}
	}
}

func TestDataThatSlowsIsNotTakenForStragglers(t *testing.T) {
	for moment := 20.0; moment < 22; moment += 0.25 {
		j := job{step: 0.1, load: after(moment, 0.2, 1.6)}
		if j.run(Settings{Workers: 3, Prefetch: 2}, &Bounds{}, 600, 1); len(j.tried) != 2 || j.tried[1].Workers < 18 || j.at[1] > moment+10 {
			t.Errorf("slow from %g s, it tried %v at %.0f s", moment, j.tried, j.at)
		}
	}
}

func TestAFedJobIsLeftAlone(t *testing.T) {
	for _, own := range []Settings{none, settingsOf(16, 2)} {
		j := job{step: 0.1, load: constant(0.001 + 0.02*float64(own.Workers)), noise: 0.3}
		if j.run(own, &Bounds{}, 20_000, 1); len(j.tried) > 1 {
			t.Errorf("it tried %v", j.tried)
		}
	}
}

func TestItGivesBackWhatAWarmCacheNoLongerNeedsAndStartsAgain(t *testing.T) {
	j := job{step: 0.1, noise: 0.1, load: func(now float64, _ int) float64 {
		if 100 < now && now < 400 {
			return 0.05
		}
		return 1
	}}
	j.run(two, &Bounds{}, 5000, 1)
	var workers []int
	for _, change := range j.changes {
		workers = append(workers, change.To.Workers)
	}
	if !slices.Contains(workers, 2) || workers[0] < 10 || workers[len(workers)-1] < 10 || slices.Min(workers) < 2 || len(workers) > 5 {
		t.Errorf("the workers went %v", workers)
	}
}

func TestItDoesNotSwing(t *testing.T) {
	const hours = 3
	drifting := func(now float64, _ int) float64 { return 0.5 * (1 + 0.25*math.Sin(now/200)) }
	limited := func(_ float64, workers int) float64 { return 0.2 * float64(max(4, workers)) }
	for name, j := range map[string]job{
		"noisy": {load: constant(0.5), noise: 0.6}, "drifting": {load: drifting, noise: 0.2}, "stragglers": {load: constant(0.3), noise: 0.2, stragglers: 100},
		"a full link": {load: limited, noise: 0.3}, "bound by the CPU": {load: constant(0.8), cpu: 1, noise: 0.3},
	} {
		for seed := range uint64(2) {
			j := j
			j.step = 0.1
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
	starved := job{step: 0.1, load: constant(2), stragglers: 50}
	j := starved
	j.run(none, &Bounds{Specs: map[string]studies.Spec{probe.Workers: spec(probe.Workers, "0,3,5"), probe.Prefetch: spec(probe.Prefetch, "3")}}, 2000, 1)
	if slices.ContainsFunc(j.tried, func(s Settings) bool {
		return !slices.Contains([]Settings{none, settingsOf(3, 3), settingsOf(5, 3)}, s)
	}) || j.control.Good.Workers != 5 {
		t.Errorf("within the ranges it tried %v", j.tried)
	}

	j = starved
	j.memory = func(_ float64, workers int) int64 { return 1000 - 100*int64(workers) }
	j.run(two, &Bounds{}, 2000, 1)
	if want := []Settings{two, settingsOf(8, 2)}; !slices.Equal(j.tried, want) || j.control.Tight != "memory" {
		t.Errorf("with room for ten workers, the old ones among them, it tried %v", j.tried)
	}
}

func TestItShrinksBeforeMemoryRunsOut(t *testing.T) {
	j := job{step: 0.1, load: constant(1), memory: func(now float64, workers int) int64 { return 2000 - 100*int64(workers) - 10*int64(min(now, 150)) }}
	j.run(two, &Bounds{}, 3000, 1)
	if last := j.changes[len(j.changes)-1]; j.changes[0].To.Workers < 10 || last.To.Workers > 5 || last.To.Workers < 2 || last.Cause != "memory is running short" {
		t.Errorf("%+v", j.changes)
	}
}

func TestTheJobsOwnWorkersGetEqualShares(t *testing.T) {
	own, starved := settingsOf(3, 2), job{step: 0.1, load: constant(1.3)}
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
	for name, load := range map[string]func(float64, int) float64{"steady": constant(0.4), "a cache warms": after(10, 0.4, 0.15)} {
		tuned := job{step: 0.1, load: load, noise: 0.05}
		plain := tuned
		saved := plain.run(none, nil, 100_000, 1) - tuned.run(none, &Bounds{}, 100_000, 1)
		if math.Abs(tuned.ledger.saved/saved-1) > 0.1 {
			t.Errorf("%s: it claims %.0f s of %.0f", name, tuned.ledger.saved, saved)
		}
		timeline := tuned.ledger.timeline(1)
		if n := len(timeline); n > mostMoments || n < mostMoments/2 || tuned.now-timeline[n-1].Seconds > 1 || len(tuned.control.recent) > 10*keptSeconds+1 {
			t.Errorf("%s: %d moments, and %d reports", name, n, len(tuned.control.recent))
		}
	}
}
