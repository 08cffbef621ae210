package search

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

const (
	// negligibleShare of a limit is too far from it for any configuration to get there.
	negligibleShare = 0.002
	// A fit has at most this many terms, and may miss the trials by this much more than the best one.
	mostTerms, fitTolerance = 4, 0.02
	// usageSlack is by how much a predicted use must be over the limit to count.
	usageSlack = 1.04
)

// usageTerms are what the use of a resource can be proportional to.
type usageTerms [7]float64

func (g *Grid) usageTerms(p point) usageTerms {
	workers, batch := g.number(p, probe.RoleParallelism, 1), g.number(p, probe.RoleBatch, 1)
	loaders, queue := max(1, workers), workers*g.number(p, probe.RoleQueueDepth, 2)
	return usageTerms{
		1, workers, queue, queue * batch, batch, loaders * batch, loaders * g.number(p, probe.RoleBuffer, 1),
	}
}

// A usageFit holds the weight of each term.
type usageFit usageTerms

// A usageModel holds every simple sum of terms that fits one resource's use so far. A few
// trials cannot tell them apart, so only where they agree is the use known.
type usageModel struct {
	fits    []usageFit
	allowed float64
}

// newUsageModels leaves out the GPU, whose limit the baseline may be excused from.
func newUsageModels(g *Grid, trials []Trial, mostShare float64) (usageModels []usageModel) {
	for _, resource := range []host.Resource{host.Memory, host.SharedMemory, host.OpenFiles, host.Threads} {
		var rows []usageTerms
		var peak host.Use
		for _, trial := range trials[max(0, len(trials)-maxSites):] {
			use := *trial.Resources.Of(resource)
			if use.Used == 0 || use.Limit == 0 || !trial.Usable {
				continue
			}
			row := g.usageTerms(g.locate(trial.Config))
			floats.Scale(1/float64(use.Used), row[:]) // so that errors are relative
			rows = append(rows, row)
			if use.Share() > peak.Share() {
				peak = use
			}
		}
		if peak.Share() > negligibleShare {
			usageModels = append(usageModels, usageModel{fitUsage(rows), usageSlack * mostShare * float64(peak.Limit)})
		}
	}
	return usageModels
}

// fitUsage finds, by least squares, the sums of few terms, none negative, that bring every row close to 1.
func fitUsage(rows []usageTerms) (fits []usageFit) {
	var misses []float64
	for subset := uint(1); subset < 1<<len(usageTerms{}); subset++ {
		if bits.OnesCount(subset) > min(mostTerms, len(rows)) {
			continue
		}
		if fit, ok := fitTerms(rows, subset); ok {
			squares := 0.0
			for _, row := range rows {
				squares += math.Pow(floats.Dot(fit[:], row[:])-1, 2)
			}
			fits, misses = append(fits, fit), append(misses, math.Sqrt(squares/float64(len(rows))))
		}
	}
	var kept []usageFit
	for i, fit := range fits {
		if misses[i] <= 1.25*slices.Min(misses)+fitTolerance {
			kept = append(kept, fit)
		}
	}
	return kept
}

func fitTerms(rows []usageTerms, subset uint) (fit usageFit, ok bool) {
	var terms []int
	var scales []float64
	for term := range fit {
		if subset>>term&1 == 1 {
			largest := slices.MaxFunc(rows, func(a, b usageTerms) int { return cmp.Compare(a[term], b[term]) })[term]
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
		return fit, false
	}
	for i, term := range terms {
		fit[term] = sums.AtVec(i) * scales[i]
	}
	return fit, slices.Min(fit[:]) >= 0
}

// chanceOver returns the share of the fits by which a point does not fit.
func (m usageModel) chanceOver(terms usageTerms) float64 {
	over := 0
	for _, fit := range m.fits {
		if floats.Dot(fit[:], terms[:]) > m.allowed {
			over++
		}
	}
	return float64(over) / float64(max(1, len(m.fits)))
}
