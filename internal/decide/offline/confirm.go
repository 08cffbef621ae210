package offline

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	usualRepeats, mostRepeats = 3, 8
	leastWindow               = 100 * time.Millisecond
)

// confirm probes the winner and the baseline afresh, in the order ABBA ABBA, so
// that a drift of the machine hits both alike. The number of repeats is fixed
// first, and only the spread raises it: stopping once the result looks good would confirm gains that are luck.
func (t *Tuner) confirm(last *step) (*step, error) {
	if last == nil && !t.study.Finished {
		t.reserveForCache()
	}
	s := t.study
	if s.Finished {
		return nil, nil
	}
	c := s.Confirmation()
	if last != nil && last.Phase == studies.PhaseConfirm && last.trial.State != studies.Failed &&
		(last.trial.Rate == 0 || last.trial.Rough && t.left() < t.share(clearShare)) {
		return nil, t.stopConfirming(c)
	}
	if audit, err := t.audit(); audit != nil || err != nil {
		return audit, err
	}
	if c.Winner == nil {
		if c.Winner = t.leader(); c.Winner == nil {
			return nil, nil
		}
		if check := t.checkOf(c.Winner); check != nil {
			return check, nil
		}
		c.Repeats, c.IsAlone = t.repeatsFor(c.Winner), !s.ComparesWith(c.Winner)
		isCostly := usualRepeats*t.pairCost(c.Winner, probe.UsualWindow/2) > min(t.left(), t.share(confirmShare))
		if t.isStepwise() || isCostly && !s.Thorough && t.isClear(c.Winner) {
			s.Stages.Winner = c.Winner
			c = s.Confirmation()
		}
	}
	if c.IsPooled {
		return t.confirmPooled(c)
	}
	if _, toGo := c.Next(); toGo == 0 {
		c.Repeats = t.repeatsToTell(c)
	}
	config, toGo := c.Next()
	if toGo > 0 && !c.HasIntervals() {
		t.takeBack(c.Winner, config)
	}
	plan, fits := t.confirmPlan(c)
	if !fits {
		return nil, t.stopConfirming(c)
	}
	if !c.HasIntervals() {
		plan.Limit += t.setAside
	}
	t.yield()
	plan.Fill = len(c.OfWinner) == 0 && plan.MaxWindow >= probe.UsualWindow
	return t.propose(studies.Trial{Config: config, Phase: studies.PhaseConfirm, Repeats: c.Repeats}, plan)
}

// isClear reports whether the probes so far show a gain so large that their selection cannot explain it.
func (t *Tuner) isClear(winner probe.Config) bool {
	s := t.study
	own, probes := s.OwnProbes(), s.WholeProbes(winner)
	if s.Sampler != studies.SamplerFeedtune || !s.ComparesWith(winner) || len(own) == 0 || len(probes) == 0 {
		return false
	}
	gain := abtest.Compare(abtest.OfAny(own), abtest.OfAny(probes))
	return gain.Low > 1 && gain.Ratio > max(abtest.ClearGain, math.Exp(5*t.sampler.Noise()))
}

// confirmPooled adds to all the probes so far, while there is time to spare. Slow steps are probed until the intervals
// are narrow, and a clear gain once more for each of the two. What the intervals say never ends it.
func (t *Tuner) confirmPooled(c studies.Confirmation) (*step, error) {
	s, config, spare := t.study, c.Winner, t.share(spareShare)
	switch {
	case !c.HasIntervals():
		if spare = 0; len(c.OfWinner) > 0 {
			config = s.Defaults
		}
	case t.isStepwise():
		base, winner := c.Arms()
		if c.MayBeLucky() {
			spare = 0
		} else if !c.IsAlone && base.IsLessCertainThan(winner) {
			config = s.Defaults
		}
		if winner.Rate().Width() < abtest.KnobGain && (c.IsAlone || c.Gain().Width() < abtest.KnobGain) {
			return nil, t.finish()
		}
	default:
		var toGo int
		c.Repeats = 1
		if config, toGo = c.Next(); toGo == 0 {
			return nil, t.finish()
		}
	}
	plan, cost := probe.ReportPlan(probe.UsualWindow), t.probeCost(config, probe.UsualWindow)
	plan.Settle, plan.Limit = probe.UsualWindow, t.left()-t.share(slackShare)
	if t.isStepwise() {
		plan, cost = t.stepwisePlan(t.left()), t.probeCost(config, fedWatch)
		for _, trial := range s.Trials {
			if trial.Config.Same(config) && !trial.CutShort {
				cost = seconds(trial.Seconds)
			}
		}
	}
	if t.left()-spare < cost {
		return nil, t.stopConfirming(c)
	}
	t.yield()
	return t.propose(studies.Trial{Config: config, Phase: studies.PhaseConfirm}, plan)
}

// isStepwise reports whether each step counts as an observation. That takes every probe as evidence, so it is only
// for the few that the supply model asks for.
func (t *Tuner) isStepwise() bool {
	return t.study.HasSlowSteps() && t.hasFixedStep() && t.followsModel()
}

func (t *Tuner) stepwisePlan(limit time.Duration) probe.Plan {
	plan := probe.ReportPlan(min(limit/3, stepwiseWindow))
	plan.Stepwise, plan.Limit = min(stepwiseWindow, t.share(stepwiseShare)), limit-t.share(slackShare)
	return plan
}

// stopConfirming pools all the probes of a clear gain that has had too few fresh ones. Without intervals, a resume
// goes on from here.
func (t *Tuner) stopConfirming(c studies.Confirmation) error {
	if min(len(c.OfWinner), len(c.OfBase)) < usualRepeats && t.isClear(c.Winner) {
		t.study.Stages.Winner = c.Winner
	} else if !c.HasIntervals() {
		return nil
	}
	return t.finish()
}

func (t *Tuner) finish() error {
	if err := t.saveLog(); err != nil {
		return err
	}
	return t.store.SetFinished(t.study, true)
}

// pairCost returns the least time for one probe of the winner and one of the
// baseline, each with the given window. In the order ABBA, each pair has one change between them.
func (t *Tuner) pairCost(winner probe.Config, window time.Duration) time.Duration {
	cost := t.probeCost(winner, window)
	if t.study.ComparesWith(winner) {
		cost += t.probeCost(t.study.Defaults, window) + t.restartBetween(winner, t.study.Defaults)
	}
	return cost
}

func (t *Tuner) probeCost(config probe.Config, window time.Duration) time.Duration {
	var overheads []float64
	for _, trial := range t.study.Trials {
		if trial.Rate > 0 && trial.Config.Same(config) {
			overheads = append(overheads, trial.Seconds-trial.WindowSeconds-trial.RestartSeconds)
		}
	}
	summary := t.study.Summarize(config, "")
	if summary == nil {
		return window
	}
	round := search.RoundSamples(config) / summary.Rate
	measuring := max(round/2, t.stepSamples()/summary.Rate, window.Seconds())
	return seconds(max(0, stats.Median(overheads))+round/2+measuring) + t.restartsPerProbe()
}

// stepSamples is the least that a window holds, where gradients are accumulated, or else 0.
func (t *Tuner) stepSamples() (samples float64) {
	for _, trial := range t.study.Trials {
		samples = cmp.Or(float64(trial.StepSamples), samples)
	}
	return samples
}

func (t *Tuner) wantedRepeats(winner probe.Config) int {
	s, most := t.study, mostRepeats
	switch {
	case s.Thorough && t.options.MaxRequests == 0:
		return mostRepeats
	case t.options.MaxRequests > 0,
		!s.Straggles(s.Defaults) && (t.isAtCeiling() || t.followsModel() && t.isClear(winner)):
		return usualRepeats
	case t.bound() != supply.Workers:
		most = usualRepeats + 1
	}
	ratio := 2 * t.sampler.Noise() / abtest.Noise // the repeats aim at half the usual error of one probe
	return min(most, max(usualRepeats, int(math.Ceil(ratio*ratio))))
}

// confirmationReserve is its share of the budget at most, unless the least that gives an interval needs more.
func (t *Tuner) confirmationReserve(winner probe.Config) time.Duration {
	wanted := time.Duration(t.wantedRepeats(winner)) * t.pairCost(winner, probe.UsualWindow)
	least, most := min(usualRepeats*t.pairCost(winner, 2*leastWindow), t.options.Budget/2), t.share(confirmShare)
	switch {
	case t.isStepwise():
		return 0
	case t.study.Thorough:
		most = t.share(thoroughShare)
	case t.followsModel() && t.isClear(winner):
		least, most = 0, t.share(clearShare)
	}
	return 2*t.share(slackShare) + max(min(wanted, most), least)
}

func (t *Tuner) repeatsFor(winner probe.Config) int {
	affordable := func(window time.Duration) int { return int(t.left() / t.pairCost(winner, window)) }
	repeats := min(t.wantedRepeats(winner), affordable(probe.UsualWindow/2))
	if t.study.Thorough { // past twice the usual repeats, longer probes narrow an interval as much as more do
		repeats = max(min(repeats, 2*usualRepeats), min(repeats, affordable(2*probe.UsualWindow)))
	}
	return max(studies.LeastRepeats, min(usualRepeats, affordable(leastWindow)), repeats)
}

// repeatsToTell raises the repeats of a confirmation that would end undecided, as far as the time allows.
func (t *Tuner) repeatsToTell(c studies.Confirmation) int {
	base, winner := c.Arms()
	widest := max(base.Rate().Width(), winner.Rate().Width())
	if !c.IsAlone {
		widest = max(widest, c.Gain().Width())
	}
	if t.options.MaxRequests > 0 || widest <= studies.WidestShown {
		return c.Repeats
	}
	affordable := c.Repeats + int(t.left()/t.pairCost(c.Winner, 2*leastWindow))
	return max(c.Repeats, min(affordable, c.RepeatsToTell(mostRepeats)))
}

// confirmPlan shares the time that is left among the probes to go.
func (t *Tuner) confirmPlan(c studies.Confirmation) (plan probe.Plan, fits bool) {
	s := t.study
	next, toGo := c.Next()
	if toGo == 0 {
		return plan, false
	}
	overhead := t.pairCost(c.Winner, 0)
	if !c.IsAlone {
		overhead /= 2
	}
	// The end of the last probe, with the stop of its workers, must be inside the budget too.
	left := t.left() - seconds(t.costs.Overhead(c.Winner)/2) - t.share(slackShare)
	share := left/time.Duration(toGo) - overhead
	if spare := overhead - t.probeCost(c.Winner, 0); next.Same(c.Winner) && spare > 0 {
		// Beside a slow baseline a short window saves little, and may see only the queue drain.
		share = max(share, min(probe.UsualWindow, spare/2))
	}
	isEven := !s.Thorough && !s.Straggles(next)
	if isEven && (t.bound() != supply.Workers || t.followsModel() && t.isClear(c.Winner)) {
		share = min(share, probe.UsualWindow)
	}
	if t.isAtCeiling() && isEven && !s.Straggles(s.Defaults) { // a step that is fed sets an even pace
		share = min(share, probe.UsualWindow/2)
	}
	plan = probe.ReportPlan(max(leastWindow, share))
	plan.Settle = max(leastWindow, left/time.Duration(toGo)-t.probeCost(next, plan.MinWindow))
	if !isEven { // a probe that has met no straggler yet only looks precise
		plan.MinWindow = plan.MaxWindow
	}
	if s.Thorough { // early probes that stretch would leave the last ones too short, and widen the interval
		plan.Longest = 4*plan.MaxWindow/3 + overhead
	}
	if t.options.MaxRequests > 0 {
		plan.MaxRequests = max(1, t.requestsLeft()/int64(toGo))
	}
	plan.Thorough = share > leastWindow
	// A probe that is cut short confirms nothing, so each may take all that the others can spare.
	plan.Limit = min(left,
		max(3*overhead+plan.MaxWindow, 2*left/time.Duration(toGo+1), left-overhead*time.Duration(toGo-1)))
	return plan, left > leastWindow
}

// missedStragglers reports whether the latest trial should reopen the search, which happens once at most.
func (t *Tuner) missedStragglers() bool {
	s := t.study
	c, hasReopened := s.Confirmation(), len(studies.SinceReopening(s.Trials)) < len(s.Trials)
	if c.Winner == nil || hasReopened || s.Trials[len(s.Trials)-1].Phase != studies.PhaseConfirm ||
		s.Sampler != studies.SamplerFeedtune || s.Goal != studies.GoalFastest ||
		t.options.MaxRequests > 0 || t.left() < t.share(confirmShare) {
		return false
	}
	first := slices.IndexFunc(s.Trials, func(trial studies.Trial) bool { return trial.Phase == studies.PhaseConfirm })
	rate := s.Summarize(c.Winner, "").Rate
	expected := s.StragglersIn(s.Trials[:first]).SlowdownOf(c.Winner, rate)
	return supply.BusyStep*s.Stragglers().SlowdownOf(c.Winner, rate) > expected
}
