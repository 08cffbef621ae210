package tuner

import (
	"context"
	"math"
	"time"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/probe"
)

const (
	// Two repeats are the least that give an interval.
	leastRepeats, usualRepeats, mostRepeats = 2, 3, 8
	// wantedError is the standard error at which the repeats aim.
	wantedError = 0.025

	leastWindow = 100 * time.Millisecond
)

// LikelyGain is the lead with which a winner stays the answer even if the probes
// were too noisy to confirm it.
const LikelyGain = 1.05

// confirm probes the winner and the baseline afresh, in the order ABBA ABBA, so
// that a drift of the machine hits both alike. The number of repeats is fixed
// first: stopping once the result looks good would confirm gains that are luck.
func (r *run) confirm(ctx context.Context) error {
	for ctx.Err() == nil && !r.study.Finished {
		if err := r.audit(ctx); err != nil {
			return err
		}
		c, begun := confirmationOf(r.study)
		if !begun {
			if c.winner = r.leader(); c.winner == nil {
				return nil
			}
			c.repeats = r.repeatsFor(c.winner)
		}
		config, toGo := c.next(r.study)
		if toGo == 0 {
			return r.finish()
		}
		plan, fits := r.confirmPlan(c, toGo)
		if fits {
			r.yield()
			plan.Fill = len(c.ofWinner) == 0 && plan.MaxWindow >= probe.UsualWindow
			trial, err := r.measure(ctx, Trial{Config: config, Phase: PhaseConfirm, Repeats: c.repeats}, plan)
			if err != nil {
				return err
			}
			fits = trial.Rate > 0 || trial.State == Failed
		}
		if !fits {
			if c.hasIntervals() {
				return r.finish()
			}
			return nil // a resume goes on from here
		}
	}
	return ctx.Err()
}

func (r *run) yield() {
	if r.options.Yield != nil {
		began := r.now()
		r.options.Yield()
		r.paused += r.now() - began
	}
}

func (r *run) finish() error {
	r.study.Finished = true
	return r.ledger.SetSystemAttr(finishedKey, "true")
}

// pairCost returns the least time for one probe of the winner and one of the
// baseline, each with the given window.
func (r *run) pairCost(winner probe.Config, window time.Duration) time.Duration {
	cost := func(config probe.Config) float64 {
		var overheads []float64
		for _, trial := range r.study.Trials {
			if trial.Rate > 0 && trial.Config.Equal(config) {
				overheads = append(overheads, trial.Seconds-trial.WindowSeconds)
			}
		}
		round := roundSamples(config) / r.study.summarize(config, "").Rate
		return max(0, median(overheads)) + round/2 + max(round/2, window.Seconds())
	}
	if !r.study.comparesWith(winner) {
		return seconds(cost(winner))
	}
	return seconds(cost(winner) + cost(r.study.Defaults))
}

func (r *run) wantedRepeats() int {
	if r.options.MaxRequests > 0 {
		return usualRepeats
	}
	ratio := r.sampler.noise() / wantedError
	return min(mostRepeats, max(usualRepeats, int(math.Ceil(ratio*ratio))))
}

// confirmationReserve is a third of the budget at most, unless the least that
// gives an interval needs more.
func (r *run) confirmationReserve(winner probe.Config) time.Duration {
	budget := r.options.Budget
	wanted := time.Duration(r.wantedRepeats()) * r.pairCost(winner, probe.UsualWindow)
	least := usualRepeats * r.pairCost(winner, 2*leastWindow)
	return budget/50 + max(min(wanted, budget/3), min(least, budget/2))
}

func (r *run) repeatsFor(winner probe.Config) int {
	affordable := func(window time.Duration) int { return int(r.left() / r.pairCost(winner, window)) }
	return max(leastRepeats, min(usualRepeats, affordable(leastWindow)), min(r.wantedRepeats(), affordable(probe.UsualWindow/2)))
}

// confirmPlan shares the time that is left among the probes to go.
func (r *run) confirmPlan(c confirmation, toGo int) (plan probe.Plan, fits bool) {
	overhead := r.pairCost(c.winner, 0)
	if r.study.comparesWith(c.winner) {
		overhead /= 2
	}
	// The end of the last probe, with the stop of its workers, must be inside the budget too.
	left := r.left() - seconds(r.costs.overhead(c.winner)/2) - r.options.Budget/100
	share := left/time.Duration(toGo) - overhead
	plan = probe.ReportPlan(max(leastWindow, share))
	if r.options.MaxRequests > 0 {
		plan.MaxRequests = max(1, r.requestsLeft()/int64(toGo))
	}
	plan.Thorough = share > leastWindow
	plan.Limit = min(left, max(3*overhead+plan.MaxWindow, 2*left/time.Duration(toGo+1)))
	return plan, left > leastWindow
}

// A confirmation is the fresh probes of a winner and of the baseline.
type confirmation struct {
	winner           probe.Config
	repeats          int
	ofWinner, ofBase []probe.Measurement
	// alone says that there is no baseline to compare with.
	alone bool
}

func confirmationOf(s *Study) (confirmation, bool) {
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
	return len(c.ofWinner) >= leastRepeats && (c.alone || len(c.ofBase) >= leastRepeats)
}

// gain returns the winner's rate over the baseline's, with its 95% interval.
func (c confirmation) gain() Gain {
	logs := stats.DifferenceInterval(probe.LogRates(c.ofWinner), probe.LogRates(c.ofBase))
	return Gain{Ratio: math.Exp(logs.Center), Low: math.Exp(logs.Low), High: math.Exp(logs.High)}
}

// answer goes back to the baseline once all the repeats show no reason to leave it.
func (c confirmation) answer(s *Study) probe.Config {
	_, toGo := c.next(s)
	if toGo > 0 && !s.Finished || !c.hasIntervals() || c.alone || !s.BaselineAllowed() || s.Goal == GoalCheapest {
		return c.winner
	}
	gain := c.gain()
	cheaper := footprint(c.winner, s.Defaults) < footprint(s.Defaults, s.Defaults)
	if gain.Low > 1 || gain.Ratio >= LikelyGain || cheaper && gain.Ratio >= 1-indifference {
		return c.winner
	}
	return s.Defaults
}
