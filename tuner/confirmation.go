package tuner

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

// LikelyGain is the lead with which a winner stays the answer even if the probes
// were too noisy to confirm it.
const LikelyGain = 1.05

// A confirmation is the fresh probes of a winner and of the baseline.
type confirmation struct {
	winner           probe.Config
	repeats          int
	ofWinner, ofBase []probe.Measurement
	// alone says that there is no baseline to compare with.
	alone bool
	// steps is set where each step is evidence, and not each probe. Every whole probe of the two then counts.
	steps *stepwise
}

func confirmationOf(s *Study) (confirmation, bool) {
	if winner := s.stepwiseWinner(); winner != nil {
		c := confirmation{winner: winner, ofWinner: whole(probesOf(s.Trials, winner, "")), ofBase: s.ownProbes()}
		c.steps = new(s.stepwiseOf(c.ofWinner, c.ofBase))
		return c, true
	}
	first, begun := firstConfirmation(s.Trials)
	if !begun {
		return confirmation{}, false
	}
	return confirmation{
		winner:   first.Config,
		repeats:  first.Repeats,
		ofWinner: probesOf(s.Trials, first.Config, PhaseConfirm),
		ofBase:   probesOf(s.Trials, s.Defaults, PhaseConfirm),
		alone:    !s.comparesWith(first.Config),
	}, true
}

// stepwiseWinner returns the winner among the finalists for a slow step, unless it has since been ruled out.
func (s *Study) stepwiseWinner() probe.Config {
	winner := s.stages.Winner
	if winner == nil || slices.ContainsFunc(ruledOut(s.Trials), func(t Trial) bool { return t.Config.Same(winner) }) {
		return nil
	}
	return winner
}

// isConfirming reports whether the search has ended.
func (s *Study) isConfirming() bool {
	_, begun := firstConfirmation(s.Trials)
	return begun || s.stepwiseWinner() != nil
}

// next returns the configuration to probe, and how many probes are to go.
func (c confirmation) next(s *Study) (probe.Config, int) {
	winners, bases := len(c.ofWinner), len(c.ofBase)
	if c.alone {
		return c.winner, max(0, c.repeats-winners)
	}
	toGo := max(0, c.repeats-winners) + max(0, c.repeats-bases)
	if winners < bases || winners == bases && winners%2 == 0 {
		return c.winner, toGo
	}
	return s.Defaults, toGo
}

func (c confirmation) hasIntervals() bool {
	return c.steps != nil || len(c.ofWinner) >= leastRepeats && (c.alone || len(c.ofBase) >= leastRepeats)
}

// gain returns the winner's rate over the baseline's, with its 95% interval.
func (c confirmation) gain() Gain {
	logs := stats.DifferenceInterval(probe.LogRates(c.ofWinner), probe.LogRates(c.ofBase)).AtLeast(math.Hypot(probe.LeastError(c.ofWinner), probe.LeastError(c.ofBase)))
	if c.steps != nil {
		logs = c.steps.logGain().Interval()
	}
	return Gain{Ratio: math.Exp(logs.Center), Low: math.Exp(logs.Low), High: math.Exp(logs.High)}
}

// answer goes back to the baseline once all the repeats show no reason to leave it.
func (c confirmation) answer(s *Study) probe.Config {
	_, toGo := c.next(s)
	if toGo > 0 && !s.Finished || !c.hasIntervals() || c.alone || !s.BaselineAllowed() || s.Goal == GoalCheapest {
		return c.winner
	}
	gain := c.gain()
	cheaper := search.Footprint(c.winner, s.Defaults) < search.Footprint(s.Defaults, s.Defaults)
	if gain.Low > 1 || gain.Ratio >= LikelyGain || cheaper && gain.Ratio >= 1-search.Indifference {
		return c.winner
	}
	return s.Space.grid(s.Defaults).Nearest(s.Defaults, nil) // its idle knobs may lie outside the space
}

// IsAsFastAndSmaller reports whether fresh probes showed the answer to keep up with the baseline, or under
// GoalCheapest to keep the step busy, with less CPU or memory.
func (s *Study) IsAsFastAndSmaller() bool {
	if s.Gain == nil || search.Footprint(s.Best.Config, s.Defaults) >= search.Footprint(s.Defaults, s.Defaults) {
		return false
	}
	return s.Gain.Ratio >= 1-search.Indifference || s.Goal == GoalCheapest && 1-s.Best.WaitShare >= search.BusyEnough
}

// firstConfirmation returns the trial that began the confirmation: a probe of the winner. Its Repeats are the latest.
func firstConfirmation(trials []Trial) (first Trial, begun bool) {
	for _, trial := range sinceReopening(trials) {
		if !begun && trial.Phase == PhaseConfirm {
			first, begun = trial, true
		}
		first.Repeats = max(first.Repeats, trial.Repeats)
		if trial.rulesOut() && trial.Config.Same(first.Config) {
			begun = false // a winner that fails or does not fit is given up, and the next one starts afresh
		}
	}
	return first, begun
}
