package offline

import (
	"slices"

	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// A leader at a bound of the machine ends the sampler's search once nothing has beaten it for this long, and for
// this many trials.
const settledSeconds, settledTrials = 7, 5

func (t *Tuner) latestLeader() probe.Config {
	for _, trial := range slices.Backward(t.study.Trials) {
		if trial.Leader != nil {
			return trial.Leader
		}
	}
	return nil
}

// isAtCeiling reports whether the leader keeps the step fed, and no knob could make the step faster.
func (t *Tuner) isAtCeiling() bool {
	s, leader := t.study, t.latestLeader()
	return leader != nil && s.Goal == studies.GoalFastest && s.Lost(leader) < probe.FedShare && !s.MayChangeStep()
}

// bound returns what holds the leader back. Only the workers can be given more.
func (t *Tuner) bound() supply.Station {
	s, leader := t.study, t.latestLeader()
	if leader == nil || s.Goal != studies.GoalFastest {
		return supply.Workers
	}
	seen := s.Observe(leader)
	seen.Step = (seen.Step + seen.Receiving) / s.Stragglers().SlowdownOf(leader, 1/seen.Period)
	return seen.Bottleneck(s.Host.Cores)
}

func (t *Tuner) isSettled() bool {
	s, bound := t.study, t.bound()
	if s.Sampler != studies.SamplerFeedtune || bound == supply.Workers {
		return false
	}
	leader := s.Summarize(t.latestLeader(), "")
	since := slices.IndexFunc(s.Trials, func(trial studies.Trial) bool {
		larger := search.Footprint(trial.Leader, s.Defaults) - search.Footprint(leader.Config, s.Defaults)
		return trial.Leader != nil && larger < supply.ClearlySmaller &&
			s.Summarize(trial.Leader, "").Rate > (1-2*supply.Indifference)*leader.Rate
	})
	last, patience := len(s.Trials)-1, 1.0
	if bound == supply.Cores && s.MayChangeStep() { // another batch size may take less of the cores
		patience = 3
	}
	return float64(last-since) >= patience*settledTrials &&
		s.Trials[last].EndSeconds-s.Trials[since].EndSeconds >= patience*settledSeconds
}
