package abtest

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/probe"
)

// Noise is the usual spread of log(rate) between probes, which no single one can show.
const Noise = 0.05

// OfRepeats takes two probes or more, made alike. Their spread alone gives the error.
func OfRepeats(probes []probe.Measurement) Arm {
	mean, variance := stat.MeanVariance(probe.LogRates(probes), nil)
	n := float64(len(probes))
	return Arm{own: stats.WithError(math.Exp(-mean), math.Sqrt(variance/n), n-1), leastError: probe.LeastError(probes)}
}

// OfAny pools one probe or more, of any lengths. Each brings its own error, and slow steps count one by one.
func OfAny(probes []probe.Measurement) Arm {
	a := Arm{addsStep: !slices.ContainsFunc(probes, func(m probe.Measurement) bool {
		return m.Steps == nil || m.Steps.Overlapped
	})}
	var steps, owns []stats.Estimate
	var weights []float64
	for _, m := range probes {
		own := stats.WithError(1/m.Rate, math.Hypot(m.RelativeError, Noise), float64(m.Blocks+3))
		step := own.Times(1 - m.WaitShare)
		if s := m.Steps; s != nil {
			if step, own = s.Step, s.Time(); a.addsStep {
				own = stats.Sum(s.Loading, stats.Estimate{Mean: s.Restart})
			}
		}
		steps, owns, weights = append(steps, step), append(owns, own), append(weights, max(1e-6, m.WindowSeconds))
		a.steps += float64(max(1, m.Blocks))
	}
	a.step, a.own = stats.Pool(steps, weights), stats.Pool(owns, weights)
	return a
}

// OfSeries takes the seconds for a sample in consecutive stretches of a running job.
func OfSeries(periods []float64) Arm {
	own := stats.MeanOfSeries(periods)
	return Arm{own: stats.Sum(own, stats.WithError(own.Mean, Noise/2, math.Inf(1)), stats.Estimate{Mean: -own.Mean})}
}
