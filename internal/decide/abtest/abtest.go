// Package abtest compares two settings: in a study's confirmation, for one knob, and in a running job.
package abtest

import (
	"math"

	"github.com/feedtune/feedtune/internal/base/stats"
)

const (
	// LikelyGain is what a change of the user's knobs must bring.
	LikelyGain = 1.05
	// KnobGain is what a knob that feedtune adds must bring.
	KnobGain = 1.12
	// ClearGain is too large to come from picking the luckiest of many probes.
	ClearGain = 1.5
)

// A Gain is one rate over another, with its 95% interval.
type Gain struct {
	Ratio float64 `json:"ratio"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// An Arm is the evidence on one setting, in seconds for a sample.
type Arm struct {
	// own is all the time or, if addsStep, the part that the step adds to.
	own, step stats.Estimate
	addsStep  bool
	// steps is how many the estimate of the step rests on. leastError bounds the relative error from below.
	steps, leastError float64
}

// Compare returns the rate of after over that of before.
func Compare(before, after Arm) Gain {
	leastError := math.Hypot(before.leastError, after.leastError)
	if before.step == after.step { // its error then cancels
		log := stats.Sum(
			before.own.Times(1/before.seconds()), after.own.Times(1/after.seconds()),
			before.step.Times(before.stepWeight()/before.seconds()-after.stepWeight()/after.seconds()),
		)
		log.Mean = math.Log(before.seconds() / after.seconds())
		return gainOf(log, leastError)
	}
	return gainOf(stats.Sum(after.logRate(), before.logRate().Times(-1)), leastError)
}

func gainOf(log stats.Estimate, leastError float64) Gain {
	interval := log.Interval().AtLeast(leastError)
	return Gain{math.Exp(interval.Center), math.Exp(interval.Low), math.Exp(interval.High)}
}

// Rate returns the samples a second, as a gain over one.
func (a Arm) Rate() Gain { return gainOf(a.logRate(), a.leastError) }

// WithLeastError returns an arm whose relative error is at least that.
func (a Arm) WithLeastError(share float64) Arm {
	a.leastError = max(a.leastError, share)
	return a
}

// Width is the interval's high end over its low one.
func (g Gain) Width() float64 { return g.High / g.Low }

func (a Arm) stepWeight() float64 {
	if a.addsStep {
		return 1
	}
	return 0
}

func (a Arm) seconds() float64 { return a.own.Mean + a.stepWeight()*a.step.Mean }

// logRate is by the delta method.
func (a Arm) logRate() stats.Estimate {
	log := stats.Sum(a.own, a.step.Times(a.stepWeight())).Times(1 / a.seconds())
	log.Mean = -math.Log(a.seconds())
	return log
}

// IsLessCertainThan reports whether more evidence on a would narrow a comparison more than on the other.
func (a Arm) IsLessCertainThan(other Arm) bool {
	return a.own.Times(1/a.seconds()).Variance > other.logRate().Variance
}

// ShareStep gives both arms one estimate of the step, so that its noise and drift cancel, unless after has slowed it.
// A step that is faster under after is drift, and earns it nothing.
func ShareStep(before, after Arm) (Arm, Arm) {
	if isSlower := stats.Sum(after.step, before.step.Times(-1)).Interval().Low > 0; !isSlower {
		before.step = stats.Pool([]stats.Estimate{before.step, after.step}, []float64{before.steps, after.steps})
		after.step = before.step
	}
	return before, after
}

// A Verdict is the state of a test.
type Verdict int

// The verdicts.
const (
	Open Verdict = iota
	Keep
	Drop
)

// Decide judges a change that must bring the gain least. With isLast, no more evidence will come.
func (g Gain) Decide(least float64, isLast bool) Verdict {
	switch {
	case g.Ratio >= least && (g.Low > math.Sqrt(least) || isLast):
		return Keep
	case isLast || g.High < least || g.Ratio < 1:
		return Drop
	}
	return Open
}
