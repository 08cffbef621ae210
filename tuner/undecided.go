package tuner

import (
	"cmp"
	"math"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/probe"
)

// WidestShown is the widest interval, as its high end over its low one, that is shown as a result.
const WidestShown = 2

// IsTooWide reports whether an interval says too little to be shown.
func IsTooWide(low, high float64) bool { return high > WidestShown*low }

// usualProbes is how many a small study needs: the baseline's, a few of the search, and the confirmation's.
const usualProbes = 10

// budgetNeeded returns 0 for a study that can tell. Otherwise it is a guess, in whole half minutes.
func (s *Study) budgetNeeded(c confirmation) float64 {
	if s.Best == nil || s.Fed != nil {
		return 0
	}
	gain, base := cmp.Or(s.Gain, &Gain{1, 1, 1}), cmp.Or(s.Baseline, s.Best)
	widest := max(gain.High/gain.Low, s.Best.High/s.Best.Low, base.High/base.Low)
	if widest <= WidestShown && s.Finished {
		return 0
	}
	spent, longest := s.Seconds-s.Trials[0].EndSeconds+s.Trials[0].Seconds, 0.0
	for _, trial := range s.Trials {
		longest = max(longest, trial.Seconds, 3*trial.FirstBatchSeconds)
	}
	needed := max(2*spent, usualProbes*longest)
	if repeats := float64(len(c.ofWinner)); repeats >= leastRepeats && c.steps == nil {
		needed = spent * max(2, repeatsWithin(c.ofWinner, c.ofBase)/repeats)
	}
	return 30 * math.Ceil(needed/30)
}

// repeatsToTell raises the repeats of a confirmation that would end undecided, as far as the time that is left allows.
func (t *Tuner) repeatsToTell(c confirmation) int {
	if t.options.MaxRequests > 0 || !c.isTooWide() {
		return c.repeats
	}
	affordable := c.repeats + int(t.left()/t.pairCost(c.winner, 2*leastWindow))
	return max(c.repeats, min(affordable, int(repeatsWithin(c.ofWinner, c.ofBase))))
}

func (c confirmation) isTooWide() bool {
	winner := probe.Summarize(c.winner, c.ofWinner)
	if c.alone {
		return IsTooWide(winner.Low, winner.High)
	}
	base, gain := probe.Summarize(nil, c.ofBase), c.gain()
	return IsTooWide(winner.Low, winner.High) || IsTooWide(base.Low, base.High) || IsTooWide(gain.Low, gain.High)
}

// repeatsWithin returns how often probes that spread as these do must be repeated, for an interval well within WidestShown.
func repeatsWithin(arms ...[]probe.Measurement) (repeats float64) {
	variance := 0.0
	for _, probes := range arms {
		if n := float64(len(probes)); n >= leastRepeats {
			log := stats.MeanInterval(probe.LogRates(probes))
			variance += n * math.Pow((log.High-log.Center)/stats.Critical(1-stats.Confidence, n-1), 2)
		}
	}
	for repeats = usualRepeats; repeats < mostRepeats && stats.Critical(1-stats.Confidence, repeats-1)*math.Sqrt(variance/repeats) > math.Log(WidestShown)/3; {
		repeats++
	}
	return repeats
}
