package tuner

import (
	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/probe"
)

// costs predicts what a probe takes besides its window: building the loader,
// starting and stopping its workers, and their first round.
type costs struct {
	fixed, perWorker float64
}

// guessedPerWorker stands in, in seconds, until two worker counts have been seen.
const guessedPerWorker = 0.02

func newCosts(trials []Trial) costs {
	var workers, overheads []float64
	for _, trial := range trials {
		if trial.Rate > 0 && !trial.CutShort {
			workers = append(workers, float64(trial.Config.Int(probe.Workers)))
			overheads = append(overheads, max(0, trial.Seconds-trial.WindowSeconds-roundSamples(trial.Config)/trial.Rate))
		}
	}
	if len(workers) == 0 {
		return costs{perWorker: guessedPerWorker}
	}
	c := costs{perWorker: guessedPerWorker}
	if stat.PopVariance(workers, nil) > 0 {
		_, slope := stat.LinearRegression(workers, overheads, nil, false)
		c.perWorker = max(0, slope)
	}
	c.fixed = max(0, stat.Mean(overheads, nil)-c.perWorker*stat.Mean(workers, nil))
	return c
}

func (c costs) overhead(config probe.Config) float64 {
	return c.fixed + c.perWorker*float64(config.Int(probe.Workers))
}

// ofProbe returns the seconds that a probe of the search should take: a
// round to start, one to stop, and the window.
func (c costs) ofProbe(workers, batchSize, rate float64) float64 {
	round := max(1, workers) * batchSize / rate
	return c.fixed + c.perWorker*workers + 2*round + max(round, searchWindow.Seconds())
}

func roundSamples(config probe.Config) float64 {
	return float64(max(1, config.Int(probe.Workers)) * max(1, config.Int(probe.BatchSize)))
}
