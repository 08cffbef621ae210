package bench

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/objectives/replay"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func one(t testing.TB, name string) *replay.Landscape {
	t.Helper()
	selected, err := Select([]string{name})
	if err != nil {
		t.Fatal(err)
	}
	return selected[0]
}

func ours(seeds int) Options {
	return Options{Sampler: studies.SamplerFeedtune, Seeds: seeds, FirstSeed: 1, Budget: tuner.DefaultBudget}
}

func studiesOn(t testing.TB, landscape *replay.Landscape, seeds int) []*studies.Study {
	t.Helper()
	all, err := Studies(t.Context(), landscape, ours(seeds))
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestAShareCountsOnlyOnceItStays(t *testing.T) {
	curve := accumulate([][2]float64{{30, -0.25}, {10, 0.5}, {20, 0.5}, {40, 0.125}, {40, 0.0625}})
	if want := [][2]float64{{10, 0.5}, {20, 1}, {30, 0.75}, {40, 0.9375}}; !slices.Equal(curve, want) {
		t.Fatalf("the curve is %v", curve)
	}
	if at := staysAt(curve, 0.9); at == nil || *at != 40 || staysAt(curve, 0.95) != nil {
		t.Errorf("90%% at %v", at)
	}
}

func TestTheSearchNeverReadsTheTruth(t *testing.T) {
	blind := one(t, "volumes")
	blind.Name = "other"
	for i := range blind.Points {
		blind.Points[i].Rate = float64(i % 7)
	}
	got, _ := json.Marshal(studiesOn(t, blind, 1)[0].Trials)
	if want, _ := json.Marshal(studiesOn(t, one(t, "volumes"), 1)[0].Trials); string(got) != string(want) {
		t.Error("the trials changed with the rates")
	}
}

func TestAGeneratedPointPlaysAtItsRate(t *testing.T) {
	for _, family := range Families() {
		landscape := one(t, family+"-2")
		for _, point := range landscape.Points {
			ms := 0.0
			for i := point.SteadyFrom; i < len(point.WaitMS); i++ {
				ms += point.WaitMS[i] + point.StepMS[i]
			}
			samples := float64((len(point.WaitMS) - point.SteadyFrom) * point.Config.Int(probe.BatchSize))
			if rate := 1000 * samples / ms; math.Abs(rate/point.Rate-1) > 1e-9 {
				t.Fatalf("%s, %s: it plays at %v and claims %v", family, point.Config, rate, point.Rate)
			}
		}
		if family == "large" && len(landscape.Points) < 10_000 {
			t.Errorf("large has %d points", len(landscape.Points))
		}
	}
}

func TestTheSearchFindsTheTopOfEveryKindOfLandscape(t *testing.T) {
	for _, name := range []string{
		"remote-shards", "interior-1", "cliff-1", "plateau-1", "interacting-3", "inverse-1", "large-3", "stragglers-1",
		"latency-1",
	} {
		result, err := Run(t.Context(), one(t, name), ours(3))
		if err != nil || result.FinalShare < 0.9 || result.To90 == nil {
			t.Errorf("%s ends at %.3f, error %v", name, result.FinalShare, err)
		}
	}
}

// flat returns a small landscape in which no knob matters, and all noise is between probes.
func flat(t *testing.T, noise float64) *replay.Landscape {
	landscape := one(t, "flat-2")
	landscape.NoiseSD = noise
	landscape.Space = map[string]probe.Values{
		probe.Workers: {0, 2, 4}, probe.Prefetch: {1}, probe.BatchSize: {8, 16}, probe.BufferSize: {1 << 16},
	}
	landscape.Points = slices.DeleteFunc(landscape.Points, func(p replay.Point) bool {
		return slices.ContainsFunc(landscape.Knobs(), func(knob string) bool {
			return !slices.Contains(landscape.Space[knob], p.Config[knob])
		})
	})
	if err := landscape.Validate(); err != nil {
		t.Fatal(err)
	}
	return landscape
}

// honesty returns the share of studies that claim a gain, and the share whose interval covers the truth.
func honesty(t *testing.T, landscape *replay.Landscape, seeds int) (claimed, covered float64) {
	for _, study := range studiesOn(t, landscape, seeds) {
		if study.GainConfirmed {
			claimed++
		}
		if truth := landscape.Find(study.Best.Config).Rate; study.Best.Low <= truth && truth <= study.Best.High {
			covered++
		}
	}
	claimed, covered = claimed/float64(seeds), covered/float64(seeds)
	t.Logf("%s, noise %v, %d studies: %.1f%% claim a gain, %.1f%% cover the truth", landscape.Name, landscape.NoiseSD,
		seeds, 100*claimed, 100*covered)
	return claimed, covered
}

func TestLuckIsNoGainAndTheIntervalCoversTheTruth(t *testing.T) {
	if claimed, covered := honesty(t, flat(t, 0.08), 1000); claimed > 0.05 || covered < 0.93 || covered > 0.98 {
		t.Error("want at most 5% and about 95%")
	}
}
