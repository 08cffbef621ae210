package offline

import (
	"slices"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

var samplers = map[string]func(search.Problem) search.Sampler{
	studies.SamplerFeedtune: search.NewBayesian, studies.SamplerTPE: search.NewTPE,
	studies.SamplerRandom: search.NewRandom, studies.SamplerGrid: search.NewExhaustive,
}

func newSampler(grid *search.Grid, d studies.Definition) search.Sampler {
	return samplers[d.Sampler](search.Problem{
		Grid: grid, Baseline: d.Defaults, Start: d.Start, Cheapest: d.Goal == studies.GoalCheapest,
		Cores: d.Host.Share(d.Ranks).Cores, Ranks: d.Ranks, StepSleeps: d.Step > 0, MostShare: 1 - studies.Headroom,
		Variables: d.Variables,
	})
}

// history returns the trials as a sampler sees them.
func (t *Tuner) history() search.History {
	s := t.study
	history := search.History{MostWorkers: s.MostWorkers(), Excludes: t.excluder(), AtCeiling: t.isAtCeiling()}
	fixed := studies.FixedAt(s.Trials)
	for i, trial := range s.Trials {
		if !s.HasKept(trial.Config) {
			continue
		}
		if trial.Leader != nil && !s.HasKept(trial.Leader) {
			trial.Leader = nil
		}
		history.Trials = append(history.Trials, search.Trial{
			Probe: trial.Probe(), Leader: trial.Leader, Seconds: trial.Seconds,
			Usable:     trial.Usable(),
			GivenUp:    isGivenUp(trial, s.Trials[i+1:]),
			IsBaseline: trial.Phase == studies.PhaseBaseline, IsAudit: trial.Phase == studies.PhaseAudit,
			RuledOut: i >= fixed && trial.RulesOut(), Trouble: trial.Trouble(), Error: trial.Error,
			OverLimit: trial.OverLimit,
			Explained: trial.Wrong == equivalence.TooFewShards || trial.Wrong != "" && trial.Trouble() == trial.Wrong,
		})
	}
	return history
}

// isGivenUp holds nothing against a probe that was stopped sooner than a later one took to deliver its first batch.
func isGivenUp(trial studies.Trial, later []studies.Trial) bool {
	return trial.Rate == 0 && trial.State == studies.Pruned && trial.Phase != studies.PhaseAudit &&
		!slices.ContainsFunc(later, func(other studies.Trial) bool {
			return other.Usable() && other.FirstBatchSeconds > trial.Seconds
		})
}

// excluder lets the search probe what a fault rules out once, to learn what fixing it would gain.
func (t *Tuner) excluder() func(probe.Config) bool {
	e := t.study.Evidence()
	probed := slices.DeleteFunc(e.Faults(), func(f equivalence.Fault) bool {
		return !t.study.AnyTrial(func(trial studies.Trial) bool { return e.RulesOut(f, trial.Config) })
	})
	if len(probed) == 0 {
		return nil
	}
	return func(config probe.Config) bool {
		return slices.ContainsFunc(probed, func(f equivalence.Fault) bool { return e.RulesOut(f, config) })
	}
}

func (t *Tuner) observe() {
	t.study.MarkWrong()
	history := t.history()
	// It is another loader now.
	if kept := t.study.WithKept(t.study.Defaults.With(probe.Workers, 1)); !kept.Equal(t.kept) {
		t.sampler, t.kept = newSampler(t.grid, t.study.Definition), kept
	}
	if t.study.Confirmation().Winner == nil {
		t.sampler.Observe(history)
	}
	t.costs = search.NewCosts(history.Trials)
	t.costs.Restart = t.restartTime().Seconds()
}

// leader returns the answer so far, or nil.
func (t *Tuner) leader() probe.Config {
	if t.study.Stages.Fed {
		return t.study.Defaults
	}
	if c := t.study.Confirmation(); c.Winner != nil {
		return c.Answer()
	}
	leader := t.study.WithKept(t.sampler.Leader())
	if leader != nil && t.followsModel() {
		return t.smallestAsFast(leader)
	}
	return leader
}
