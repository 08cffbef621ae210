package search

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/search/gp"
)

// A cliff is a sudden step in the rate, such as where the queues outgrow the
// memory. A smooth model would take it for noise, and lose the peak at its edge.
type cliff struct {
	level func(logKnobs) float64
	// The edge lies somewhere between these two levels, the nearest that were probed.
	below, above float64
}

const (
	// cliffHeight is the usual size of a step in log(rate).
	cliffHeight = 0.7
	// cliffEvidence is the log odds by which a step must win, since many edges are tried.
	cliffEvidence = 2.5
)

// cliffLevels are the quantities along which a cliff is looked for.
var cliffLevels = []func(logKnobs) float64{
	logKnobs.inFlight,
	func(l logKnobs) float64 { return l.workers + l.batch },
	func(l logKnobs) float64 { return l.workers + l.prefetch },
	func(l logKnobs) float64 { return l.workers + l.buffer },
	func(l logKnobs) float64 { return l.workers },
	func(l logKnobs) float64 { return l.prefetch },
	func(l logKnobs) float64 { return l.batch },
	func(l logKnobs) float64 { return l.buffer },
}

// features returns the share of the step that lies behind a point, and the doubt about that share.
func (c *cliff) features(at logKnobs) []float64 {
	past := min(1, max(0, (c.level(at)-c.below)/(c.above-c.below)))
	return []float64{cliffHeight * past, cliffHeight * math.Sqrt(past*(1-past))}
}

// findCliff returns the step that explains most of what a smooth model cannot,
// or nil if none explains enough.
func findCliff(g *Grid, smooth *gp.Model, sites []gp.Site) *cliff {
	places := make([]logKnobs, len(sites))
	for i, site := range sites {
		places[i] = g.logKnobs(site.Indexes)
	}
	var best *cliff
	bestGain := cliffEvidence
	step := make([]float64, len(sites))
	for _, level := range cliffLevels {
		levels := make([]float64, len(places))
		for i, at := range places {
			levels[i] = level(at)
		}
		distinct := slices.Sorted(slices.Values(levels))
		for i := 1; i < len(distinct); i++ {
			if distinct[i]-distinct[i-1] < 1e-6 {
				continue
			}
			for j := range step {
				step[j] = 0
				if levels[j] >= distinct[i] {
					step[j] = cliffHeight
				}
			}
			if gain := smooth.EvidenceFor(step); gain > bestGain {
				best, bestGain = &cliff{level, distinct[i-1], distinct[i]}, gain
			}
		}
	}
	return best
}
