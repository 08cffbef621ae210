package tuner

import (
	"slices"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

const (
	// A leader at a bound of the machine ends the search once nothing has beaten it for this long, and for this many trials.
	settledSeconds, settledTrials = 7, 5
	openPatience                  = 3
	// A leader whose footprint is lower by smallerBy has beaten the last too.
	smallerBy = 0.25
	// boundShare is the share of the cores from which more workers cannot help.
	boundShare = 0.85
	// Such a leader is confirmed with at most settledRepeats.
	settledRepeats = 4
)

func (s *Study) latestLeader() *probe.Summary {
	for _, trial := range slices.Backward(s.Trials) {
		if trial.Leader != nil {
			return s.summarize(trial.Leader, "")
		}
	}
	return nil
}

func (s *Study) mayChangeStep() bool {
	return slices.ContainsFunc(s.Space, func(k Knob) bool { return len(k.Values) > 1 && !probe.TraitsOf(k.Name).IsTransport() })
}

// isAtCeiling reports whether the leader keeps the step fed, and no knob could make the step faster.
func (s *Study) isAtCeiling() bool {
	leader := s.latestLeader()
	return leader != nil && s.Goal == GoalFastest && leader.WaitShare < probe.FedShare && !s.mayChangeStep()
}

// isAtBound reports whether the step or the cores hold the leader back.
func (s *Study) isAtBound() bool {
	leader := s.latestLeader()
	return leader != nil && s.Goal == GoalFastest && (leader.WaitShare < 2*probe.FedShare || leader.Cores > boundShare*s.Host.Cores)
}

func (t *Tuner) isSettled() bool {
	s := t.study
	if s.Sampler != SamplerFeedtune || !s.isAtBound() {
		return false
	}
	leader := s.latestLeader()
	since := slices.IndexFunc(s.Trials, func(trial Trial) bool {
		isAsSmall := search.Footprint(trial.Leader, s.Defaults) < search.Footprint(leader.Config, s.Defaults)+smallerBy
		return trial.Leader != nil && isAsSmall && s.summarize(trial.Leader, "").Rate > (1-2*search.Indifference)*leader.Rate
	})
	last := len(s.Trials) - 1
	patience := 1.0
	if leader.WaitShare >= 2*probe.FedShare && s.mayChangeStep() { // another batch size may take less of the cores
		patience = openPatience
	}
	return float64(last-since) >= patience*settledTrials && s.Trials[last].EndSeconds-s.Trials[since].EndSeconds >= patience*settledSeconds
}
