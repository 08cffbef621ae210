package tuner

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

const (
	// negligibleShare of a limit is too far from it for any configuration to get there.
	negligibleShare = 0.002
	// A law has at most this many terms, and may miss the trials by this much more than the best law.
	mostTerms, lawTolerance = 4, 0.02
	// forecastSlack is by how much a forecast must be over the limit to count.
	forecastSlack = 1.04
)

// needTerms are what a need can be proportional to.
type needTerms [7]float64

func (g *grid) needTerms(p point) needTerms {
	workers, batch := g.number(p, probe.Workers, 1), g.number(p, probe.BatchSize, 1)
	loaders, queue := max(1, workers), workers*g.number(p, probe.Prefetch, 2)
	return needTerms{1, workers, queue, queue * batch, batch, loaders * batch, loaders * g.number(p, probe.BufferSize, 1)}
}

// A forecast holds every simple law that fits one resource's use so far. A few
// trials cannot tell those laws apart, so only where they agree is the need known.
type forecast struct {
	laws    []needTerms
	allowed float64
}

// newForecasts leaves out the GPU, whose limit the baseline may be excused from.
func newForecasts(g *grid, trials []Trial) (forecasts []forecast) {
	for _, resource := range []host.Resource{host.Memory, host.SharedMemory, host.OpenFiles, host.Threads} {
		var rows []needTerms
		var peak host.Use
		for _, trial := range trials[max(0, len(trials)-maxSites):] {
			use := *trial.Resources.Of(resource)
			if use.Used == 0 || use.Limit == 0 || !trial.usable() {
				continue
			}
			row := g.needTerms(g.locate(trial.Config))
			floats.Scale(1/float64(use.Used), row[:]) // so that errors are relative
			if rows = append(rows, row); use.Share() > peak.Share() {
				peak = use
			}
		}
		if peak.Share() > negligibleShare {
			forecasts = append(forecasts, forecast{fitLaws(rows), forecastSlack * (1 - Headroom) * float64(peak.Limit)})
		}
	}
	return forecasts
}

// fitLaws finds the sums of few terms, none negative, that bring every row close to 1.
func fitLaws(rows []needTerms) (laws []needTerms) {
	var misses []float64
	for subset := uint(1); subset < 1<<len(needTerms{}); subset++ {
		if bits.OnesCount(subset) > min(mostTerms, len(rows)) {
			continue
		}
		if law, ok := fitLaw(rows, subset); ok {
			squares := 0.0
			for _, row := range rows {
				squares += math.Pow(floats.Dot(law[:], row[:])-1, 2)
			}
			laws, misses = append(laws, law), append(misses, math.Sqrt(squares/float64(len(rows))))
		}
	}
	var kept []needTerms
	for i, law := range laws {
		if misses[i] <= 1.25*slices.Min(misses)+lawTolerance {
			kept = append(kept, law)
		}
	}
	return kept
}

func fitLaw(rows []needTerms, subset uint) (law needTerms, ok bool) {
	var terms []int
	var scales []float64
	for term := range law {
		if subset>>term&1 == 1 {
			largest := slices.MaxFunc(rows, func(a, b needTerms) int { return cmp.Compare(a[term], b[term]) })[term]
			terms, scales = append(terms, term), append(scales, 1/max(largest, 1e-300))
		}
	}
	gram, sums := mat.NewSymDense(len(terms), nil), mat.NewVecDense(len(terms), nil)
	for _, row := range rows {
		for i, a := range terms {
			sums.SetVec(i, sums.AtVec(i)+row[a]*scales[i])
			for j, b := range terms[:i+1] {
				gram.SetSym(i, j, gram.At(i, j)+row[a]*scales[i]*row[b]*scales[j])
			}
		}
	}
	var factors mat.Cholesky
	if !factors.Factorize(gram) || factors.Cond() > 1e9 || factors.SolveVecTo(sums, sums) != nil {
		return law, false
	}
	for i, term := range terms {
		law[term] = sums.AtVec(i) * scales[i]
	}
	return law, slices.Min(law[:]) >= 0
}

// chanceOver returns the share of the laws by which a point does not fit.
func (f forecast) chanceOver(terms needTerms) float64 {
	over := 0
	for _, law := range f.laws {
		if floats.Dot(law[:], terms[:]) > f.allowed {
			over++
		}
	}
	return float64(over) / float64(max(1, len(f.laws)))
}
