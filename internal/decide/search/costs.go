package search

import (
	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/probe"
)

// Costs predicts what a probe takes besides its window: building the loader,
// starting and stopping its workers, and their first round.
type Costs struct {
	fixed, perWorker float64
	// Restart is the seconds that a new process takes.
	Restart float64
}

// guessedPerWorker stands in, in seconds, until two worker counts have been seen.
const guessedPerWorker = 0.02

// NewCosts fits a line through the overheads so far.
func NewCosts(trials []Trial) Costs {
	var workers, overheads []float64
	for _, trial := range trials {
		if trial.Rate > 0 && !trial.CutShort {
			workers = append(workers, float64(trial.Config.Int(probe.Workers)))
			overheads = append(overheads,
				max(0, trial.Seconds-trial.RestartSeconds-trial.WindowSeconds-RoundSamples(trial.Config)/trial.Rate))
		}
	}
	if len(workers) == 0 {
		return Costs{perWorker: guessedPerWorker}
	}
	c := Costs{perWorker: guessedPerWorker}
	if stat.PopVariance(workers, nil) > 0 {
		_, slope := stat.LinearRegression(workers, overheads, nil, false)
		c.perWorker = max(0, slope)
	}
	c.fixed = max(0, stat.Mean(overheads, nil)-c.perWorker*stat.Mean(workers, nil))
	return c
}

// Overhead returns the seconds that a probe spends on building, starting and stopping.
func (c Costs) Overhead(config probe.Config) float64 {
	return c.fixed + c.perWorker*float64(config.Int(probe.Workers))
}

// OfProbe returns the seconds that a probe of the search should take: a
// round to start, one to stop, and the window.
func (c Costs) OfProbe(workers, batchSize, rate float64) float64 {
	round := max(1, workers) * batchSize / rate
	return c.fixed + c.perWorker*workers + 2*round + max(round, Window.Seconds())
}

// RoundSamples returns the samples in one batch from each worker.
func RoundSamples(config probe.Config) float64 {
	return float64(max(1, config.Int(probe.Workers)) * max(1, config.Int(probe.BatchSize)))
}
