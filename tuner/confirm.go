package tuner

import (
	"cmp"
	"math"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

const (
	// Two repeats are the least that give an interval.
	leastRepeats, usualRepeats, mostRepeats = 2, 3, 8
	// From thoroughRepeats on, a further one narrows the interval little more than longer ones do.
	thoroughRepeats = 6
	// wantedError is the standard error at which the repeats aim.
	wantedError = 0.025

	leastWindow = 100 * time.Millisecond

	// thoroughShare is the part of the budget that a thorough confirmation may keep from the search.
	thoroughShare = 0.65
)

// confirm probes the winner and the baseline afresh, in the order ABBA ABBA, so
// that a drift of the machine hits both alike. The number of repeats is fixed
// first, and only the spread raises it: stopping once the result looks good would confirm gains that are luck.
func (t *Tuner) confirm(last *step) (*step, error) {
	if t.study.Finished {
		return nil, nil
	}
	c, begun := confirmationOf(t.study)
	if last != nil && last.Phase == PhaseConfirm && (last.trial.Rate == 0 || last.trial.Rough && t.left() < t.options.Budget/10) && last.trial.State != Failed {
		return nil, t.stopConfirming(c)
	}
	if audit, err := t.audit(); audit != nil || err != nil {
		return audit, err
	}
	if c.steps != nil {
		if check := t.checkOf(c.winner); check != nil {
			return check, nil
		}
		return t.confirmStepwise(c)
	}
	if !begun {
		if c.winner = t.leader(); c.winner == nil {
			return nil, nil
		}
		if check := t.checkOf(c.winner); check != nil {
			return check, nil
		}
		c.repeats = t.repeatsFor(c.winner)
	}
	if _, toGo := c.next(t.study); toGo == 0 {
		c.repeats = t.repeatsToTell(c)
	}
	config, toGo := c.next(t.study)
	if toGo == 0 {
		return nil, t.finish()
	}
	if !c.hasIntervals() {
		t.takeBack(c.winner, config)
	}
	plan, fits := t.confirmPlan(c, toGo)
	if !fits {
		return nil, t.stopConfirming(c)
	}
	if !c.hasIntervals() {
		plan.Limit += t.setAside
	}
	t.yield()
	plan.Fill = len(c.ofWinner) == 0 && plan.MaxWindow >= probe.UsualWindow
	return t.propose(Trial{Config: config, Phase: PhaseConfirm, Repeats: c.repeats}, plan)
}

// stopConfirming is for when the time has run out. Without intervals, a resume goes on from here.
func (t *Tuner) stopConfirming(c confirmation) error {
	if c.hasIntervals() {
		return t.finish()
	}
	return nil
}

func (t *Tuner) finish() error {
	t.study.Finished = true
	return t.store.SetSystemAttr(finishedKey, "true")
}

// pairCost returns the least time for one probe of the winner and one of the
// baseline, each with the given window.
func (t *Tuner) pairCost(winner probe.Config, window time.Duration) time.Duration {
	if !t.study.comparesWith(winner) {
		return t.probeCost(winner, window)
	}
	return t.probeCost(winner, window) + t.probeCost(t.study.Defaults, window) + t.restartBetween(winner, t.study.Defaults) // in the order ABBA, one for each pair
}

func (t *Tuner) probeCost(config probe.Config, window time.Duration) time.Duration {
	var overheads []float64
	for _, trial := range t.study.Trials {
		if trial.Rate > 0 && trial.Config.Same(config) {
			overheads = append(overheads, trial.Seconds-trial.WindowSeconds-trial.RestartSeconds)
		}
	}
	rate := t.study.summarize(config, "").Rate
	round := search.RoundSamples(config) / rate
	return seconds(max(0, median(overheads)) + round/2 + max(round/2, t.stepSamples()/rate, window.Seconds()))
}

// stepSamples is the least that a window holds, where gradients are accumulated, or else 0.
func (t *Tuner) stepSamples() (samples float64) {
	for _, trial := range t.study.Trials {
		samples = cmp.Or(float64(trial.StepSamples), samples)
	}
	return samples
}

func (t *Tuner) wantedRepeats() int {
	if t.options.MaxRequests > 0 {
		return usualRepeats
	}
	if t.study.Thorough {
		return mostRepeats
	}
	ratio := t.sampler.Noise() / wantedError
	most := mostRepeats
	if t.study.isAtCeiling() {
		if t.study.straggles(t.study.Defaults) {
			return settledRepeats
		}
		most = usualRepeats
	} else if t.study.isAtBound() {
		most = settledRepeats
	}
	return min(most, max(usualRepeats, int(math.Ceil(ratio*ratio))))
}

// confirmationReserve is a third of the budget at most, unless the study is thorough
// or the least that gives an interval needs more.
func (t *Tuner) confirmationReserve(winner probe.Config) time.Duration {
	budget := t.options.Budget
	wanted := time.Duration(t.wantedRepeats()) * t.pairCost(winner, probe.UsualWindow)
	least := usualRepeats * t.pairCost(winner, 2*leastWindow)
	most := budget / 3
	if t.study.Thorough {
		most = seconds(thoroughShare * budget.Seconds())
	}
	return budget/50 + max(min(wanted, most), min(least, budget/2))
}

func (t *Tuner) repeatsFor(winner probe.Config) int {
	affordable := func(window time.Duration) int { return int(t.left() / t.pairCost(winner, window)) }
	repeats := min(t.wantedRepeats(), affordable(probe.UsualWindow/2))
	if t.study.Thorough { // longer probes see past what a library reads ahead
		repeats = max(min(repeats, thoroughRepeats), min(repeats, affordable(2*probe.UsualWindow)))
	}
	return max(leastRepeats, min(usualRepeats, affordable(leastWindow)), repeats)
}

// confirmPlan shares the time that is left among the probes to go.
func (t *Tuner) confirmPlan(c confirmation, toGo int) (plan probe.Plan, fits bool) {
	overhead := t.pairCost(c.winner, 0)
	if t.study.comparesWith(c.winner) {
		overhead /= 2
	}
	// The end of the last probe, with the stop of its workers, must be inside the budget too.
	left := t.left() - seconds(t.costs.Overhead(c.winner)/2) - t.options.Budget/100
	share := left/time.Duration(toGo) - overhead
	next, _ := c.next(t.study)
	if next.Same(c.winner) { // beside a slow baseline a short window saves little, and may see only the queue drain
		if spare := overhead - t.probeCost(c.winner, 0); spare > 0 {
			share = max(share, min(probe.UsualWindow, spare/2))
		}
	}
	isEven := !t.study.Thorough && !t.study.straggles(next)
	if t.study.isAtBound() && isEven {
		share = min(share, probe.UsualWindow)
	}
	if t.study.isAtCeiling() && isEven && !t.study.straggles(t.study.Defaults) { // a step that is fed sets an even pace
		share = min(share, probe.UsualWindow/2)
	}
	plan = probe.ReportPlan(max(leastWindow, share))
	plan.Settle = max(leastWindow, left/time.Duration(toGo)-t.probeCost(next, plan.MinWindow))
	if !isEven { // a probe that has met no straggler yet only looks precise
		plan.MinWindow = plan.MaxWindow
	}
	if t.study.Thorough { // early probes that stretch would leave the last ones too short, and widen the interval
		plan.Longest = 4*plan.MaxWindow/3 + overhead
	}
	if t.options.MaxRequests > 0 {
		plan.MaxRequests = max(1, t.requestsLeft()/int64(toGo))
	}
	plan.Thorough = share > leastWindow
	// A probe that is cut short confirms nothing, so each may take all that the others can spare.
	plan.Limit = min(left, max(3*overhead+plan.MaxWindow, 2*left/time.Duration(toGo+1), left-overhead*time.Duration(toGo-1)))
	return plan, left > leastWindow
}
