package search

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/probe"
)

// Each acquisition function says what one more probe of a point is worth, given the seconds
// that it would take. 0 means that it cannot pay.

const (
	// A probe must promise this share of the rate, and this much more for each second.
	leastGain, leastGainPerSecond = 0.001, 0.0003
	// One probe also opens the way to others. So what it may teach counts for more
	// than its own gain, and its cost for more than its own seconds.
	exploration, costExponent = 1.5, 1.75
)

// gainPerCost is the knowledge gradient: the expected improvement of the incumbent's rate, from
// what the probe would teach. A point that is known well gains little
// from another probe, so close rivals are repeated and clear losers are not.
func (s *bayesian) gainPerCost(b posterior, seconds float64) float64 {
	rival, lead := s.incumbent, b.Mean-s.incumbent.Mean
	if slices.Equal(b.Indexes, s.incumbent.Indexes) {
		if rival = s.runnerUp(); rival.Indexes == nil {
			return 0
		}
		lead = rival.Mean - b.Mean
	}
	if key := s.grid.key(b.Indexes); s.visits[key] > 1 || s.visits[key] == 1 && !s.unproven[key] {
		lead = -math.Abs(lead)
	}
	// shift is how far the probe is likely to move the lead.
	noise := s.surrogate.Noise*s.surrogate.Noise + abtest.Noise*abtest.Noise/4
	shift := exploration * math.Abs(b.Variance-s.surrogate.Covariance(b, rival)) / math.Sqrt(b.Variance+noise)
	gain := expectedImprovement(lead, shift)
	if gain < (leastGain+leastGainPerSecond*seconds)*s.stopFactor {
		return 0
	}
	return gain / math.Pow(seconds+0.25, costExponent)
}

// expectedImprovement returns the mean of max(0, exp(x) - 1) for a normal x.
func expectedImprovement(mean, sd float64) float64 {
	sd = max(sd, 1e-9)
	above := math.Exp(mean+sd*sd/2) * distuv.UnitNormal.CDF(mean/sd+sd)
	return max(0, above-distuv.UnitNormal.CDF(mean/sd))
}

func (s *bayesian) runnerUp() posterior {
	var second posterior
	for _, b := range s.probed {
		if !slices.Equal(b.Indexes, s.incumbent.Indexes) && (second.Indexes == nil || b.Mean > second.Mean) {
			second = b
		}
	}
	return second
}

// savingPerCost is the footprint that a point may save while it is good enough.
func (s *bayesian) savingPerCost(b posterior, seconds float64) float64 {
	leastChance, leastSaving, mostVisits := 0.4, 0.12, 2
	if s.problem.Cheapest {
		leastChance, leastSaving, mostVisits = 0.05, 0.01, 3
	} else if s.atCeiling {
		leastChance = 0.1
	}
	margin, sd := s.margin(b)
	chance := distuv.UnitNormal.CDF(margin / sd)
	if chance < leastChance || s.visits[s.grid.key(b.Indexes)] >= mostVisits {
		return 0
	}
	if saving := chance * (s.footprint(s.recommended) - s.footprint(b)); saving >= leastSaving {
		return saving / seconds
	}
	return 0
}

// oldBatchSizeScore finds the best point at the user's own batch size, which is
// shown next to an answer that changes it.
func (s *bayesian) oldBatchSizeScore() func(posterior, float64) float64 {
	keeps := func(b posterior) bool {
		return s.grid.number(b.Indexes, probe.RoleBatch, 0) == float64(s.problem.Baseline.Int(probe.BatchSize))
	}
	known := s.surrogate.at(s.grid.locate(s.problem.Baseline)).Mean
	for _, b := range s.probed {
		if keeps(b) {
			known = max(known, b.Mean)
		}
	}
	return func(b posterior, _ float64) float64 {
		if keeps(s.recommended) || !keeps(b) {
			return 0
		}
		return max(0, b.Mean-known-math.Log(abtest.KnobGain))
	}
}
