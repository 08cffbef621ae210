package tuner

import (
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

var samplers = map[string]func(search.Problem) search.Sampler{
	SamplerFeedtune: search.NewBayesian, SamplerTPE: search.NewTPE, SamplerRandom: search.NewRandom, SamplerGrid: search.NewExhaustive,
}

func newSampler(grid *search.Grid, d Definition) search.Sampler {
	return samplers[d.Sampler](search.Problem{
		Grid: grid, Baseline: d.Defaults, Start: d.Start, Cheapest: d.Goal == GoalCheapest,
		Cores: d.Host.Share(d.Ranks).Cores, Ranks: d.Ranks, StepSleeps: d.Step > 0, MostShare: 1 - Headroom, Variables: d.Variables,
	})
}

// history returns the trials as a sampler sees them.
func (s *Study) history() search.History {
	history := search.History{MostWorkers: s.mostWorkers(), Excludes: s.excluder(), AtCeiling: s.isAtCeiling()}
	mended := mendedAt(s.Trials)
	for i, trial := range s.Trials {
		if !s.hasKept(trial.Config) {
			continue
		}
		if trial.Leader != nil && !s.hasKept(trial.Leader) {
			trial.Leader = nil
		}
		history.Trials = append(history.Trials, search.Trial{
			Measurement: trial.Measurement, Config: trial.Config, Leader: trial.Leader, Seconds: trial.Seconds,
			Usable: trial.usable(), GivenUp: trial.Rate == 0 && trial.State == Pruned && trial.Phase != PhaseAudit,
			IsBaseline: trial.Phase == PhaseBaseline, IsAudit: trial.Phase == PhaseAudit,
			RuledOut: i >= mended && trial.rulesOut(), Trouble: trial.trouble(), Error: trial.Error, OverLimit: trial.OverLimit,
			Explained: trial.Wrong == TooFewShards || trial.Wrong != "" && trial.trouble() == trial.Wrong,
		})
	}
	return history
}

func (t *Tuner) observe() {
	t.study.markWrong()
	history := t.study.history()
	if kept := t.study.withKept(withValue(t.study.Defaults, probe.Workers, 1)); !kept.Equal(t.kept) { // it is another loader now
		t.sampler, t.kept = newSampler(t.grid, t.study.Definition), kept
	}
	if !t.study.isConfirming() {
		t.sampler.Observe(history)
	}
	t.costs = search.NewCosts(history.Trials)
	t.costs.Restart = t.restartTime().Seconds()
}

// leader returns the answer so far, or nil.
func (t *Tuner) leader() probe.Config {
	if t.study.stages.Fed {
		return t.study.Defaults
	}
	if c, begun := confirmationOf(t.study); begun {
		return c.answer(t.study)
	}
	return t.study.withKept(t.sampler.Leader())
}
