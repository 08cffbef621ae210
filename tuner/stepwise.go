package tuner

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/probe"
)

// wantedWidth is the interval's high end over its low one, at which a stepwise confirmation ends.
const wantedWidth = 1.12

// unseenError is what a probe of whole epochs is taken to miss, since it may be the only one.
const unseenError = 0.03

// spareShare of the budget is not spent on that, since each further probe narrows it less.
const spareShare = 0.3

// A stepwise is the evidence from each step of the probes of a winner and of the baseline. All times are for a sample.
type stepwise struct {
	winner, base arm
	// shared is the step's time, if it is the same under both. Its noise and drift then cancel in the gain.
	shared *stats.Estimate
}

// An arm's time is its own part, plus the step's unless that is overlapped.
type arm struct {
	step, own  stats.Estimate
	overlapped bool
}

func armOf(probes []probe.Measurement) arm {
	overlapped := slices.ContainsFunc(probes, func(m probe.Measurement) bool { return m.Steps == nil || m.Steps.Overlapped })
	var steps, owns []stats.Estimate
	var weights []float64
	for _, m := range probes {
		s := m.Steps
		if s == nil { // short epochs were measured whole
			s = &probe.Steps{Overlapped: true, Loading: stats.WithError(1/m.Rate, math.Hypot(m.RelativeError, unseenError), float64(m.Blocks+3))}
			s.Step = s.Loading.Times(1 - m.WaitShare)
		}
		own := stats.Sum(s.Loading, stats.Estimate{Mean: s.Restart})
		if overlapped {
			own = s.Time()
		}
		steps, owns, weights = append(steps, s.Step), append(owns, own), append(weights, m.WindowSeconds)
	}
	return arm{stats.Pool(steps, weights), stats.Pool(owns, weights), overlapped}
}

func (s *Study) stepwiseOf(ofWinner, ofBase []probe.Measurement) stepwise {
	w := stepwise{winner: armOf(ofWinner), base: armOf(ofBase)}
	isCrowded := func(m probe.Measurement) bool { return m.Cores > saturated*s.Host.Cores }
	difference := stats.Sum(w.winner.step, w.base.step.Times(-1)).Interval()
	isSlower := difference.Low > 0 // a faster step under the winner is drift, and earns it nothing
	if !isSlower && !s.hidesStep(ofBase[0]) && !slices.ContainsFunc(slices.Concat(ofWinner, ofBase), isCrowded) {
		count := func(probes []probe.Measurement) (steps float64) {
			for _, m := range probes {
				steps += float64(m.Blocks)
			}
			return steps
		}
		w.shared = new(stats.Pool([]stats.Estimate{w.winner.step, w.base.step}, []float64{count(ofWinner), count(ofBase)}))
	}
	return w
}

// parts returns what an arm's time is made of, and the weight of the step in it.
func (w stepwise) parts(a arm) (step stats.Estimate, weight, total float64) {
	if step = a.step; w.shared != nil {
		step = *w.shared
	}
	if !a.overlapped {
		weight = 1
	}
	return step, weight, a.own.Mean + weight*step.Mean
}

// logRate is by the delta method.
func (w stepwise) logRate(a arm) stats.Estimate {
	step, weight, total := w.parts(a)
	estimate := stats.Sum(a.own.Times(1/total), step.Times(weight/total))
	estimate.Mean = -math.Log(total)
	return estimate
}

func (w stepwise) logGain() stats.Estimate {
	winner, base := w.logRate(w.winner), w.logRate(w.base)
	if w.shared == nil {
		return stats.Sum(winner, base.Times(-1))
	}
	_, ofWinner, winnerTime := w.parts(w.winner)
	_, ofBase, baseTime := w.parts(w.base)
	estimate := stats.Sum(w.winner.own.Times(1/winnerTime), w.base.own.Times(1/baseTime), w.shared.Times(ofBase/baseTime-ofWinner/winnerTime))
	estimate.Mean = winner.Mean - base.Mean
	return estimate
}

func width(log stats.Estimate) float64 { return math.Exp(log.Interval().High - log.Interval().Low) }

// wantsMore reports whether an interval is still wide, and whether the baseline is most to blame.
func (w stepwise) wantsMore() (more, ofBase bool) {
	_, _, baseTime := w.parts(w.base)
	return max(width(w.logGain()), width(w.logRate(w.winner))) > wantedWidth, w.base.own.Times(1/baseTime).Variance > w.logRate(w.winner).Variance
}

func (w stepwise) setRate(summary *probe.Summary, a arm) {
	log := w.logRate(a).Interval()
	summary.EpochSeconds *= summary.Rate / math.Exp(log.Center)
	summary.Rate, summary.Low, summary.High = math.Exp(log.Center), math.Exp(log.Low), math.Exp(log.High)
}

// confirmStepwise probes until the intervals are narrow. Their width ends it, and never what they say.
func (t *Tuner) confirmStepwise(c confirmation) (*step, error) {
	more, ofBase := c.steps.wantsMore()
	config := c.winner
	if ofBase {
		config = t.study.Defaults
	}
	cost := 0.0
	for _, trial := range t.study.Trials {
		if trial.Config.Same(config) && !trial.CutShort {
			cost = trial.Seconds
		}
	}
	if !more || (t.left()-seconds(spareShare*t.options.Budget.Seconds())).Seconds() < cost {
		return nil, t.finish()
	}
	t.yield()
	return t.propose(Trial{Config: config, Phase: PhaseConfirm}, t.stepwisePlan(t.left()))
}

// takeStepwiseRates gives the summaries the intervals that the steps allow.
func (s *Study) takeStepwiseRates(c confirmation, answer probe.Config) {
	switch base := s.slowBaseline(); {
	case c.steps != nil:
		c.steps.setRate(s.Baseline, c.steps.base)
		if answer.Same(s.Defaults) {
			c.steps.setRate(s.Best, c.steps.base)
		} else {
			c.steps.setRate(s.Best, c.steps.winner)
		}
	case s.Fed != nil && base != nil:
		own := armOf(s.ownProbes())
		stepwise{}.setRate(s.Baseline, own)
		stepwise{}.setRate(s.Best, own)
	}
}
