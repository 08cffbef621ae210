package tuner

import (
	"math"

	"github.com/feedtune/feedtune/probe"
)

// longestFirstRound, in seconds, bounds what a wrong first guess costs.
const longestFirstRound = 1.5

// firstGuess is the rule of thumb: enough workers to fill the cores, PyTorch's
// prefetch, a large buffer if the loader waits for its storage, and the largest
// batch that keeps the probe short.
func (s *search) firstGuess() point {
	defaults := s.definition.Defaults
	wanted := probe.Config{
		probe.Workers:    min(s.prior.enoughWorkers, s.mostWorkers(), s.hazards.mostWorkers),
		probe.Prefetch:   max(2, defaults.Int(probe.Prefetch)),
		probe.BufferSize: 4 * defaults.Int(probe.BufferSize),
	}
	if s.prior.waitsForStorage {
		wanted[probe.BufferSize] = math.MaxInt
	}
	guess := s.grid.nearest(wanted, defaults)
	knob := s.grid.space.find(probe.BatchSize)
	if knob < 0 {
		return guess
	}
	for index := range s.grid.space[knob].Values {
		p := s.grid.with(guess, knob, index)
		round := roundSamples(s.grid.space.config(p)) / math.Exp(s.prior.at(p).logRate)
		if round <= longestFirstRound && s.grid.number(p, probe.BatchSize, 0) > s.grid.number(guess, probe.BatchSize, 0) {
			guess = p
		}
	}
	return guess
}

// opening returns the trial after the baseline: the answer of an earlier study,
// or else the first guess. Later, or if that is the baseline, it returns nil.
func (s *search) opening() point {
	if s.trials[len(s.trials)-1].Phase != PhaseBaseline {
		return nil
	}
	p := s.firstGuess()
	if s.definition.Start != nil {
		p = s.grid.nearest(s.definition.Start, s.definition.Defaults)
	} else if s.definition.Goal == GoalCheapest {
		return nil
	}
	if s.visits[s.grid.key(p)] > 0 {
		return nil
	}
	return p
}
