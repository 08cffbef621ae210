package advice

import (
	"cmp"
	"math"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/studies"
)

// usualProbes is how many a small study needs: the baseline's, a few of the search, and the confirmation's.
const usualProbes = 10

// budgetNeeded returns 0 for a study that can tell. Otherwise it is a guess, in whole half minutes.
func (s *review) budgetNeeded() float64 {
	if s.Best == nil || s.Fed != nil {
		return 0
	}
	gain, base := cmp.Or(s.Gain, &abtest.Gain{Ratio: 1, Low: 1, High: 1}), cmp.Or(s.Baseline, s.Best)
	widest := max(gain.High/gain.Low, s.Best.High/s.Best.Low, base.High/base.Low)
	if widest <= studies.WidestShown && s.Finished {
		return 0
	}
	spent, longest := s.Seconds-s.Trials[0].EndSeconds+s.Trials[0].Seconds, 0.0
	for _, trial := range s.Trials {
		longest = max(longest, trial.Seconds, 3*trial.FirstBatchSeconds)
	}
	needed := max(2*spent, usualProbes*longest)
	if c := s.Confirmation(); len(c.OfWinner) >= studies.LeastRepeats && !c.IsPooled {
		needed = spent * max(2, float64(c.RepeatsToTell(usualProbes))/float64(len(c.OfWinner)))
	}
	return 30 * math.Ceil(needed/30)
}
