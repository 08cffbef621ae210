package search

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// longestFirstRound, in seconds, bounds what a wrong first guess costs.
const longestFirstRound = 1.5

const firstThreads, fewWorkers = 32, 4

// enoughWorkers asks the supply model. Where the batch size is free, the step may yet become faster.
func (s *bayesian) enoughWorkers() float64 {
	base := s.trials[slices.IndexFunc(s.trials, func(t Trial) bool { return t.Usable })].Observation()
	if base.CPU == 0 { // it was not measured
		base.CPU = base.Period * float64(max(1, base.Workers)) / 2
	}
	batch := s.grid.byRole[probe.RoleBatch]
	isFree := batch >= 0 && len(s.grid.space[batch].Values) > 1
	if isFree && !s.problem.StepSleeps {
		base.CPU = max(0, base.CPU-base.Step*float64(max(1, s.problem.Ranks)))
	}
	model := supply.Fit([]supply.Observation{base}, s.problem.Cores*float64(max(1, s.problem.Ranks)))
	if isFree {
		model = model.WithoutStep()
	}
	queues := []supply.Queue{{Workers: 1, Prefetch: base.Prefetch}}
	// Any count may be the answer: of a coarse range, the next one up can crowd the cores.
	most := min(s.mostWorkers(), s.feasibility.mostWorkers, float64(probe.TraitsOf(probe.Workers).Max))
	for n := 2; float64(n) <= most; n++ {
		queues = append(queues, supply.Queue{Workers: n, Prefetch: base.Prefetch})
	}
	enough := float64(model.Best(queues).Workers)
	if isFree { // the cores fill somewhere between one less and that many
		return enough - 0.5
	}
	return enough
}

// firstGuess is the rule of thumb: enough workers to fill the cores or to feed the step, PyTorch's
// prefetch, workers that last, a large buffer if the loader waits for its storage, and the largest
// batch that keeps the probe short.
func (s *bayesian) firstGuess() point {
	defaults := s.problem.Baseline
	wanted := probe.Config{
		probe.Workers:           s.enoughWorkers(),
		probe.Prefetch:          max(2, defaults.Int(probe.Prefetch)),
		probe.PersistentWorkers: true,
		probe.BufferSize:        4 * defaults.Int(probe.BufferSize),
	}
	if s.prior.waitsForStorage {
		wanted[probe.BufferSize] = math.MaxInt
	}
	if _, has := defaults[probe.FetchThreads]; has && s.prior.waitsForStorage { // threads wait as well as workers do
		wanted[probe.FetchThreads], wanted[probe.Workers] =
			firstThreads, min(wanted[probe.Workers].(float64), max(fewWorkers, s.problem.Cores))
	}
	for _, knob := range probe.ExtraKnobs() { // whoever asks for one expects it to help
		if knob.Extra.On != nil {
			wanted[knob.Name] = knob.Extra.On
		}
	}
	if threads, has := defaults[probe.ReadThreads].(int); has { // they start far sooner than processes
		threads = max(4*threads, firstThreads)
		wanted = probe.Config{
			probe.ReadThreads: threads, probe.ReadAhead: max(2*threads, defaults.Int(probe.ReadAhead)),
		}
	}
	guess := s.grid.nearest(wanted, defaults)
	knob := s.grid.byRole[probe.RoleBatch]
	if knob < 0 {
		return guess
	}
	for index := range s.grid.space[knob].Values {
		p := s.grid.with(guess, knob, index)
		round := RoundSamples(s.grid.config(p)) / math.Exp(s.prior.at(p).logRate)
		if round <= longestFirstRound &&
			s.grid.number(p, probe.RoleBatch, 0) > s.grid.number(guess, probe.RoleBatch, 0) {
			guess = p
		}
	}
	return guess
}

// opening returns the trial after the baseline: the answer of an earlier study,
// or else the first guess. Later, or if that is the baseline, it returns nil.
func (s *bayesian) opening() point {
	if !s.trials[len(s.trials)-1].IsBaseline {
		return nil
	}
	p := s.firstGuess()
	if s.problem.Start != nil {
		p = s.grid.nearest(s.problem.Start, s.problem.Baseline)
	} else if s.problem.Cheapest {
		return nil
	}
	if s.visits[s.grid.key(p)] > 0 {
		return nil
	}
	return p
}
