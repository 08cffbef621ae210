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
	// At the step's ceiling only smaller settings are left to find.
	ceilingPatience = 0.6
	// From mostHandover on, other settings may save some of it.
	mostHandover = 0.2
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

// starvedShare is the part of the time in which a configuration's step waits for a batch that is not ready.
func (s *Study) starvedShare(config probe.Config) (share float64) {
	probes, stragglers := probesOf(s.Trials, config, ""), s.stragglers()
	for _, m := range probes {
		if m.HandoverShare < mostHandover {
			m.WaitShare -= m.HandoverShare
		}
		share += max(m.WaitShare, 1-1/stragglers.Slowdown(config, m.Rate)) / float64(len(probes))
	}
	return share
}

func (s *Study) mayChangeStep() bool {
	return slices.ContainsFunc(s.Space, func(k Knob) bool {
		traits := probe.TraitsOf(k.Name)
		return len(k.Values) > 1 && !traits.IsTransport() && traits.Further == nil
	})
}

// isAtCeiling reports whether the leader keeps the step fed, and no knob could make the step faster.
func (s *Study) isAtCeiling() bool {
	leader := s.latestLeader()
	return leader != nil && s.Goal == GoalFastest && s.starvedShare(leader.Config) < probe.FedShare && !s.mayChangeStep()
}

// isAtBound reports whether the step or the cores hold the leader back.
func (s *Study) isAtBound() bool {
	leader := s.latestLeader()
	return leader != nil && s.Goal == GoalFastest && (s.starvedShare(leader.Config) < 2*probe.FedShare || leader.Cores > boundShare*s.Host.Cores)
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
	if s.starvedShare(leader.Config) >= 2*probe.FedShare && s.mayChangeStep() { // another batch size may take less of the cores
		patience = openPatience
	} else if s.isAtCeiling() {
		patience = ceilingPatience
	}
	return float64(last-since) >= patience*settledTrials && s.Trials[last].EndSeconds-s.Trials[since].EndSeconds >= patience*settledSeconds
}
