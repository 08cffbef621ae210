package tuner

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/feedtune/feedtune/probe"
)

// Each score says what one more probe of a point is worth, given the seconds
// that it would take. 0 means that it cannot pay.

const (
	// A probe must promise this share of the rate, and this much more for each second.
	leastGain, leastGainPerSecond = 0.001, 0.0003
	// One probe also opens the way to others. So what it may teach counts for more
	// than its own gain, and its cost for more than its own seconds.
	curiosity, thrift = 1.5, 1.75
	// windowNoise is the error that a probe is expected to have from its shortness.
	windowNoise = 0.025
)

// speedScore is the expected gain in rate. A point that is known well gains
// little from another probe, so close rivals are repeated and clear losers are not.
func (s *search) speedScore(b belief, seconds float64) float64 {
	rival, lead := s.top, b.Mean-s.top.Mean
	if slices.Equal(b.Indexes, s.top.Indexes) {
		if rival = s.runnerUp(); rival.Indexes == nil {
			return 0
		}
		lead = rival.Mean - b.Mean
	}
	if s.visits[s.grid.key(b.Indexes)] > 0 {
		lead = -math.Abs(lead)
	}
	// shift is how far the probe is likely to move the lead.
	noise := s.model.Noise*s.model.Noise + windowNoise*windowNoise
	shift := curiosity * math.Abs(b.Variance-s.model.Covariance(b, rival)) / math.Sqrt(b.Variance+noise)
	gain := expectedGain(lead, shift)
	if gain < (leastGain+leastGainPerSecond*seconds)*s.impatience {
		return 0
	}
	return gain / math.Pow(seconds+0.25, thrift)
}

// expectedGain returns the mean of max(0, exp(x) - 1) for a normal x.
func expectedGain(mean, sd float64) float64 {
	sd = max(sd, 1e-9)
	above := math.Exp(mean+sd*sd/2) * distuv.UnitNormal.CDF(mean/sd+sd)
	return max(0, above-distuv.UnitNormal.CDF(mean/sd))
}

func (s *search) runnerUp() belief {
	var second belief
	for _, b := range s.probed {
		if !slices.Equal(b.Indexes, s.top.Indexes) && (second.Indexes == nil || b.Mean > second.Mean) {
			second = b
		}
	}
	return second
}

// savingScore is the footprint that a point may save while it is good enough.
func (s *search) savingScore(b belief, seconds float64) float64 {
	leastChance, leastSaving, mostVisits := 0.4, 0.12, 2
	if s.definition.Goal == GoalCheapest {
		leastChance, leastSaving, mostVisits = 0.05, 0.01, 3
	}
	margin, sd := s.margin(b)
	chance := distuv.UnitNormal.CDF(margin / sd)
	if chance < leastChance || s.visits[s.grid.key(b.Indexes)] >= mostVisits {
		return 0
	}
	if saving := chance * (s.footprint(s.answer) - s.footprint(b)); saving >= leastSaving {
		return saving / seconds
	}
	return 0
}

// oldBatchSizeScore finds the best point at the user's own batch size, which is
// shown next to an answer that changes it.
func (s *search) oldBatchSizeScore() func(belief, float64) float64 {
	const worthShowing = 0.1
	keeps := func(b belief) bool {
		return s.grid.number(b.Indexes, probe.BatchSize, 0) == float64(s.definition.Defaults.Int(probe.BatchSize))
	}
	known := s.model.at(s.grid.locate(s.definition.Defaults)).Mean
	for _, b := range s.probed {
		if keeps(b) {
			known = max(known, b.Mean)
		}
	}
	return func(b belief, _ float64) float64 {
		if keeps(s.answer) || !keeps(b) {
			return 0
		}
		return max(0, b.Mean-known-worthShowing)
	}
}
