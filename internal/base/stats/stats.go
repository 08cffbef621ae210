// Package stats holds the intervals on which every reported figure rests.
package stats

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Confidence is the share of intervals that cover the truth.
const Confidence = 0.95

// An Interval is an estimate with its bounds. They are infinite when the data
// is too scarce to give any.
type Interval struct{ Center, Low, High float64 }

// AtLeast widens the interval to that of a known standard error, if it is narrower.
func (i Interval) AtLeast(standardError float64) Interval {
	known := around(i.Center, standardError*standardError, math.Inf(1))
	return Interval{i.Center, min(i.Low, known.Low), max(i.High, known.High)}
}

// MeanInterval returns Student's interval for the mean of xs.
func MeanInterval(xs []float64) Interval {
	mean, variance := stat.MeanVariance(xs, nil)
	n := float64(len(xs))
	return around(mean, variance/n, n-1)
}

// DifferenceInterval returns Welch's interval for mean(a) - mean(b).
func DifferenceInterval(a, b []float64) Interval {
	meanA, varA := stat.MeanVariance(a, nil)
	meanB, varB := stat.MeanVariance(b, nil)
	nA, nB := float64(len(a)), float64(len(b))
	varA, varB = varA/nA, varB/nB
	freedom := nA + nB - 2
	if sum := varA + varB; sum != 0 {
		freedom = sum * sum / (varA*varA/(nA-1) + varB*varB/(nB-1))
	}
	return around(meanA-meanB, varA+varB, freedom)
}

func around(center, variance, freedom float64) Interval {
	margin := math.Inf(1)
	if freedom > 0 {
		margin = Critical(1-Confidence, freedom) * math.Sqrt(variance)
	}
	return Interval{center, center - margin, center + margin}
}

// Critical returns the t beyond which chance lies with that risk, on both sides together.
func Critical(risk, freedom float64) float64 {
	if freedom > 1000 {
		return distuv.UnitNormal.Quantile(1 - risk/2)
	}
	return distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(1 - risk/2)
}

// Median returns the lower one of an even count, and 0 of none.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return stat.Quantile(0.5, stat.Empirical, slices.Sorted(slices.Values(values)), nil)
}
