package studies

import (
	"cmp"
	"math"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// Conclude derives the figures from the trials.
func (s *Study) Conclude() {
	s.MarkWrong()
	s.Traffic = TrafficOf(s.Trials)
	var answer probe.Config
	if n := len(s.Trials); n > 0 {
		answer, s.Seconds = s.Trials[n-1].Leader, max(s.Trials[n-1].EndSeconds, s.Stages.EndSeconds)
	}
	if answer != nil && s.Evidence().FaultAgainst(answer) != nil { // the study stopped right after the check
		answer = nil
		if s.BaselineAllowed() {
			answer = s.Defaults
		}
	}
	c := s.Confirmation()
	if c.Winner != nil {
		answer = c.Answer()
	}
	if s.Fed = s.fed(); s.Fed != nil {
		answer = s.Defaults
	}
	s.Baseline, s.Best = c.summaryOf(s.Defaults), c.summaryOf(answer)
	s.Gain, s.GainConfirmed, s.PaybackSeconds, s.Soak = nil, false, 0, nil
	if c.HasIntervals() && !c.IsAlone && !answer.Same(s.Defaults) {
		gain := c.Gain()
		if s.Gain, s.GainConfirmed = &gain, gain.Low > 1; s.GainConfirmed {
			s.PaybackSeconds = s.Seconds / (gain.Ratio - 1)
		}
	}
	if soak := s.LastSoak(); soak != nil && soak.Config.Same(answer) {
		s.Soak = soak.Soak
	}
	s.SlowestNode, s.Cache = s.slowestNode(), s.CacheSoFar()
	s.concludeChecks()
}

func (s *Study) fed() *Fed {
	if !s.Stages.Fed {
		return nil
	}
	own := s.observationOf(supply.Probe{Config: s.Defaults, Measurement: s.OwnProbes()[0]})
	for _, alone := range s.Stages.Supplies {
		own.MostLoad = min(cmp.Or(own.MostLoad, math.Inf(1)), float64(own.Workers)/alone.Rate)
	}
	queues := []supply.Queue{own.Queue}
	for fewer := own.Queue; fewer.Workers > 1; {
		fewer.Workers--
		queues = append(queues, fewer)
	}
	seen := s.Observe(s.Defaults)
	fed := &Fed{WaitShare: 1 - seen.Step/seen.Period}
	if enough := supply.Fit([]supply.Observation{own}, s.Host.Cores).Best(queues); enough.Workers <= own.Workers-2 {
		fed.EnoughWorkers = enough.Workers
	}
	return fed
}
