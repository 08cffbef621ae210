package stats

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

// An Estimate is a mean, the variance of that mean, and the degrees of freedom behind the variance.
type Estimate struct {
	Mean     float64 `json:"mean"`
	Variance float64 `json:"variance"`
	Freedom  float64 `json:"freedom"`
}

const (
	// A short series counts as if it had priorFreedom more values, which spread by priorSpread of its mean.
	priorFreedom, priorSpread = 3, 0.02
	// A short series cannot show a slow drift, so some correlation is added to what it does show.
	priorCorrelation, mostCorrelation = 0.25, 0.9
)

// MeanOfSeries allows for each value being like the last, as in an autoregressive process of order 1.
func MeanOfSeries(xs []float64) Estimate {
	mean, variance := stat.PopMeanVariance(xs, nil)
	n, lagged := float64(len(xs)), 0.0
	for i := 1; i < len(xs); i++ {
		lagged += (xs[i] - mean) * (xs[i-1] - mean)
	}
	seen := lagged / max(n*variance, math.SmallestNonzeroFloat64)
	correlation := min(mostCorrelation, max(0, seen+(1+3*seen)/n)+priorCorrelation) // Kendall's correction of its bias
	independent := max(1, n*(1-correlation)/(1+correlation))
	// Correlated values spread less about their own mean.
	shown := n * variance / max(1, n-1) * independent / max(1, independent-1)
	spread := ((n-1)*shown + priorFreedom*square(priorSpread*mean)) / (n - 1 + priorFreedom)
	return Estimate{mean, spread / independent, independent - 1 + priorFreedom}
}

func square(x float64) float64 { return x * x }

// WithError returns an estimate whose standard error is a share of its mean.
func WithError(mean, share, freedom float64) Estimate {
	return Estimate{mean, square(share * mean), freedom}
}

// Times returns the estimate of a multiple.
func (e Estimate) Times(factor float64) Estimate {
	return Estimate{e.Mean * factor, e.Variance * factor * factor, e.Freedom}
}

// Sum adds independent estimates, with the degrees of freedom of Welch and Satterthwaite.
func Sum(terms ...Estimate) (sum Estimate) {
	weight := 0.0
	for _, term := range terms {
		sum.Mean, sum.Variance = sum.Mean+term.Mean, sum.Variance+term.Variance
		weight += term.Variance * term.Variance / max(1, term.Freedom)
	}
	if sum.Freedom = 1; weight > 0 {
		sum.Freedom = sum.Variance * sum.Variance / weight
	}
	return sum
}

// Pool returns the weighted mean of estimates of one thing. Where they differ by more than their errors explain, that
// counts.
func Pool(estimates []Estimate, weights []float64) Estimate {
	var total float64
	for _, weight := range weights {
		total += weight
	}
	terms := make([]Estimate, len(estimates))
	for i, e := range estimates {
		terms[i] = e.Times(weights[i] / total)
	}
	pooled, between := Sum(terms...), 0.0
	for i, e := range estimates {
		between += weights[i] / total * square(e.Mean-pooled.Mean) / float64(max(1, len(estimates)-1))
	}
	pooled.Variance = max(pooled.Variance, between)
	return pooled
}

// Interval returns Student's.
func (e Estimate) Interval() Interval { return around(e.Mean, e.Variance, e.Freedom) }
