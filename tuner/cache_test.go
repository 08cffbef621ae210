package tuner_test

import (
	"math"
	"testing"
	"time"

	"github.com/feedtune/feedtune/probe"
)

func TestTheCacheIsProbedWhereTheAnswerWaitsAndKeptWhereItGains(t *testing.T) {
	const needed, limit = 80 << 20, 1 << 30
	found := func(hits float64, limit int64) probe.CacheUse {
		return probe.CacheUse{NeededBytes: needed, LimitBytes: limit, HitShare: hits, Kinds: []string{"images"}}
	}
	for name, c := range map[string]struct {
		step       time.Duration
		use        probe.CacheUse
		size, most int
		gain       float64
	}{
		"all fits":         {ms, found(0.75, limit), 101 << 20, 4, 4},
		"half fits":        {ms, found(0.5, needed/2), needed / 2, 4, 2},
		"it saves nothing": {ms, found(0.01, limit), 0, 4, 1},
		"nothing repeats":  {ms, probe.CacheUse{}, 0, 1, 0},
		"the step is fed":  {20 * ms, found(0.75, limit), 0, 0, 0},
	} {
		loader, o := onCores(4), options(4, 1)
		loader.Can.Cache, loader.Cache = true, c.use
		o.Space[0].Values, o.Space[2].Values, o.Step = probe.Values{4}, probe.Values{16}, c.step
		study, probes := tune(t, loader, o), 0
		for _, run := range loader.Runs {
			probes += min(1, int(run.Epoch))
		}
		if size := study.WithCache(study.Best.Config).Int(probe.CacheSize); size != c.size || probes > c.most {
			t.Errorf("%s: cache_size is %d after %d probes", name, size, probes)
		}
		if cache := study.Cache; (cache != nil) != (c.gain > 0) || cache != nil &&
			(math.Abs(cache.Gain.Ratio/c.gain-1) > 0.15 || math.Abs(cache.FirstRate/study.Best.Rate-1) > 0.15) {
			t.Errorf("%s: got %+v", name, cache)
		}
	}
}

func TestALaterEpochIsNotMeasuredOnACacheThatARestartHasEmptied(t *testing.T) {
	for life := 460; life < 1100; life += 40 {
		loader, o := onCores(4), options(4, 1)
		loader.Can.Cache, loader.Life, loader.Left, loader.Restart = true, life, life, time.Second
		loader.Cache = probe.CacheUse{NeededBytes: 1, LimitBytes: 1 << 30, HitShare: 0.5, Kinds: []string{"images"}}
		o.Space[0].Values, o.Space[2].Values, o.Step = probe.Values{4}, probe.Values{16}, ms
		if cache := tune(t, loader, o).Cache; cache == nil || math.Abs(cache.Gain.Ratio/2-1) > 0.15 {
			t.Errorf("with a life of %d batches: %+v", life, cache)
		}
	}
}

func TestAShortStudyThatKeepsTheBaselineStillProbesTheCache(t *testing.T) {
	for budget := 20 * time.Second; budget <= time.Minute; budget += 5 * time.Second {
		loader, o := onCores(4), options(4, 1)
		loader.Can, loader.Start = probe.Abilities{Cache: true, Cached: true, Profile: true}, time.Second
		loader.Cache = probe.CacheUse{NeededBytes: 1, LimitBytes: 1 << 30, HitShare: 0.75, Kinds: []string{"images"}}
		o.Space[0].Values, o.Space[2].Values, o.Step, o.Budget = probe.Values{4}, probe.Values{16}, ms, budget
		o.Space[1].Values = o.Space[1].Values[:1]
		o.Defaults = probe.Config{}
		for _, knob := range o.Space {
			o.Defaults[knob.Name] = knob.Values[0]
		}
		if cache := tune(t, loader, o).Cache; cache == nil || cache.Size == 0 {
			t.Errorf("in %s: %+v", budget, cache)
		}
	}
}
