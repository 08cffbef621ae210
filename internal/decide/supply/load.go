package supply

import (
	"cmp"
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/abtest"
)

// A loadCurve is the time that one worker takes for a sample, against the number of workers, in ascending order.
// As in the Universal Scaling Law, it rises with contention, and ever more steeply.
type loadCurve []loadPoint

// A loadPoint is the mean of some observations. Its weight is one over the square of its relative error.
type loadPoint struct{ workers, load, weight float64 }

func (c loadCurve) find(workers float64) (int, bool) {
	return slices.BinarySearchFunc(c, workers, func(p loadPoint, n float64) int { return cmp.Compare(p.workers, n) })
}

func (c loadCurve) has(workers int) bool {
	_, found := c.find(float64(workers))
	return found
}

func (c *loadCurve) add(workers int, load, relativeError float64) {
	i, found := c.find(float64(workers))
	if !found {
		*c = slices.Insert(*c, i, loadPoint{workers: float64(workers)})
	}
	p, weight := &(*c)[i], 1/(relativeError*relativeError+abtest.Noise*abtest.Noise/4)
	p.load, p.weight = (p.load*p.weight+load*weight)/(p.weight+weight), p.weight+weight
}

// discountNoise believes a rise of the load only as far as it exceeds its error. One unlucky
// probe would otherwise close all the counts beyond it.
func (c loadCurve) discountNoise() {
	for i := 1; i < len(c); i++ {
		c[i].load = min(c[i].load, max(c[i-1].load, c[i].load*math.Exp(-1/math.Sqrt(c[i].weight))))
	}
}

// at fits the law to the nearest points alone, since one fit of all would miss a sharp limit such as a full link.
func (c loadCurve) at(workers float64) float64 {
	i, found := c.find(workers)
	switch {
	case found || len(c) == 1:
		return c[min(i, len(c)-1)].load
	case i == 0:
		return c[0].extendedTo(workers, c[1])
	case i == len(c):
		return c[i-1].extendedTo(workers, c[i-2])
	}
	a, b := c[i-1], c[i]
	chord, slope := a.slopeTo(b), 0.0
	if i > 1 {
		slope = max(0, c[i-2].slopeTo(a))
	}
	slope, beyond := min(slope, chord), workers-a.workers
	if i+1 == len(c) {
		return a.load + slope*beyond + (chord-slope)*beyond*beyond/(b.workers-a.workers)
	}
	// The least that a convex curve allows: the lines through the points to each side.
	return max(a.load+slope*beyond, b.load-max(chord, b.slopeTo(c[i+1]))*(b.workers-workers))
}

func (p loadPoint) slopeTo(q loadPoint) float64 { return (q.load - p.load) / (q.workers - p.workers) }

// extendedTo follows the power law through p and its neighbour.
func (p loadPoint) extendedTo(workers float64, neighbour loadPoint) float64 {
	power := max(0, math.Log(p.load/neighbour.load)/math.Log(p.workers/neighbour.workers))
	return p.load * math.Pow(workers/p.workers, power)
}
