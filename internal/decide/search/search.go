// Package search chooses the next configuration to probe, and the best so far. It
// measures nothing and judges no trial: it is told which ones count.
package search

import (
	"math/rand/v2"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// Window is the least that a probe of the search measures. It is short,
// because most noise lies between probes: two short ones beat one long one.
const Window = 350 * time.Millisecond

// A Problem is what a search is about.
type Problem struct {
	Grid *Grid
	// Start, if set, is tried right after the Baseline.
	Baseline, Start probe.Config
	// Cheapest asks for the least footprint that keeps the step busy, and not for the highest rate.
	Cheapest bool
	// Cores are those of one rank.
	Cores float64
	Ranks int
	// StepSleeps says that the step is emulated, and takes no core.
	StepSleeps bool
	// MostShare is how much of a resource an answer may use.
	MostShare float64
	// Variables names the knobs of which a change costs a restart.
	Variables []string
}

// A Trial is a finished probe, with the tuner's verdicts on it.
type Trial struct {
	supply.Probe
	// Leader was the answer after this trial.
	Leader  probe.Config
	Seconds float64
	// Usable says that its rate counts, and GivenUp that it ran out of time before it had one.
	Usable, GivenUp     bool
	IsBaseline, IsAudit bool

	// RuledOut says that its configuration cannot be the answer. Trouble names the cause.
	RuledOut  bool
	Trouble   string
	Error     *probe.Failure
	OverLimit []string
	// Explained says that the History's MostWorkers or Excludes accounts for the trouble.
	Explained bool
}

// A History is all that a Sampler learns from.
type History struct {
	Trials []Trial
	// MostWorkers is how many workers the data has work for.
	MostWorkers float64
	// Excludes, if set, knows further configurations that cannot be the answer.
	Excludes func(probe.Config) bool
	// AtCeiling says that nothing can be faster than the leader, so that only smaller settings are worth a probe.
	AtCeiling bool
}

// A Sampler is one way to search.
type Sampler interface {
	// Observe takes all the trials so far.
	Observe(History)
	// Leader returns the answer so far, or nil.
	Leader() probe.Config
	// Noise returns the estimated spread of log(rate) between probes.
	Noise() float64
	// ExpectedRate returns the rate that a configuration should at least have, or 0 if it cannot say.
	ExpectedRate(probe.Config) float64
	// IsRisky reports whether a configuration is likely to fail, break a limit or change the samples.
	IsRisky(probe.Config) bool
	// InDoubt returns a configuration that has had a probe, and might lead after another, or nil.
	InDoubt() probe.Config
	// Prepare reports whether another trial, of at most limit, is worth its time.
	Prepare(rng *rand.Rand, costs Costs, limit time.Duration) bool
	// Suggest returns that trial's configuration, and stores it as the trial's parameters.
	Suggest(trial goptuna.Trial) (probe.Config, error)
}

// ruledOutPoints returns the keys of the points that have failed or broken a limit even once.
func ruledOutPoints(g *Grid, trials []Trial) map[int]bool {
	keys := map[int]bool{}
	for _, trial := range trials {
		if trial.RuledOut {
			keys[g.key(g.locate(trial.Config))] = true
		}
	}
	return keys
}
