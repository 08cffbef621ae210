package offline

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
)

func BenchmarkChoosingAmong100000PointsAfter200Trials(b *testing.B) {
	var space studies.Space
	for _, knob := range [][2]string{
		{probe.Workers, "0..49"}, {probe.Prefetch, "1..10"}, {probe.BatchSize, "8..256"},
		{probe.BufferSize, "4KiB..4MiB"},
	} {
		spec, _ := studies.ParseSpec(knob[0], knob[1])
		space = append(space, studies.Knob{Name: knob[0], Values: spec.Values()})
	}
	loader := &simulate.Loader{Start: 100 * time.Millisecond, Noise: 0.05,
		Load: func(c probe.Config, _ int) time.Duration {
			return time.Duration(c.Int(probe.BatchSize)*max(16, c.Int(probe.Workers))) * 50 * time.Microsecond
		}}
	definition := studies.Definition{Space: space, Host: host.Info{Cores: 16}, Sampler: studies.SamplerRandom}
	t, _ := Open(b.Context(), Subject{Now: loader.Now}, Options{Definition: definition, Budget: 10 * time.Minute})
	for next, more := t.Ask(); more; next, more = t.Ask() {
		_ = t.Tell(probe.Measure(b.Context(), loader, next.Request, next.Plan))
	}
	study, err := t.Close()
	if err != nil || len(study.Trials) < 200 || space.Size() < 100_000 {
		b.Fatalf("%d trials among %d points, error %v", len(study.Trials), space.Size(), err)
	}
	trials := study.Trials[:200]
	study.Trials, study.Sampler = trials, studies.SamplerFeedtune
	history := t.history()
	for i := range history.Trials {
		history.Trials[i].Leader = nil // or it would find that it has long made no progress, and that nothing can pay
	}
	for seed := uint64(0); b.Loop(); seed++ {
		sampler := newSampler(space.Grid(study.Defaults), study.Definition) // nothing is cached, as after a resume
		sampler.Observe(history)
		if !sampler.Prepare(rand.New(rand.NewPCG(seed, 0)), search.NewCosts(history.Trials), time.Minute) {
			b.Fatal("it chose nothing")
		}
	}
	b.ReportMetric(100*b.Elapsed().Seconds()/float64(b.N)/(trials[199].EndSeconds/200), "%of-probe")
	b.ReportMetric(trials[199].EndSeconds/200, "s/probe")
}
