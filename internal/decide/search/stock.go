package search

import (
	"math"
	globalrand "math/rand"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/c-bata/goptuna"
	"github.com/c-bata/goptuna/tpe"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// A stockSampler is TPE, random or grid search, for comparison. Its answer is
// the best single trial, as a general tuner's is.
type stockSampler struct {
	problem Problem
	// newSampler is nil for the grid search.
	newSampler func(seed int64) goptuna.Sampler

	best   point
	tried  map[int]bool
	seed   int64
	cursor int
}

// globalRand guards the global generator, from which goptuna's TPE draws.
var globalRand sync.Mutex

// NewTPE returns goptuna's tree-structured Parzen estimator.
func NewTPE(problem Problem) Sampler {
	return &stockSampler{problem: problem, newSampler: func(seed int64) goptuna.Sampler {
		// This acts only in a main module that sets randseednop=0, as ours does.
		globalrand.Seed(seed) //nolint:staticcheck // goptuna gives no other way to make TPE repeatable
		return tpe.NewSampler(tpe.SamplerOptionSeed(seed))
	}}
}

// NewRandom returns a random search.
func NewRandom(problem Problem) Sampler {
	return &stockSampler{problem: problem, newSampler: func(seed int64) goptuna.Sampler {
		return goptuna.NewRandomSampler(goptuna.RandomSamplerOptionSeed(seed))
	}}
}

// NewExhaustive returns a grid search, with the last knob changing fastest.
func NewExhaustive(problem Problem) Sampler { return &stockSampler{problem: problem} }

func (s *stockSampler) Observe(history History) {
	s.best, s.tried = nil, map[int]bool{}
	g := s.problem.Grid
	ruledOut := ruledOutPoints(g, history.Trials)
	bestScore := math.Inf(-1)
	for _, trial := range history.Trials {
		if trial.IsAudit {
			continue
		}
		p := g.locate(trial.Config)
		s.tried[g.key(p)] = true
		if score := s.score(trial); trial.Usable && g.inside(p) && !ruledOut[g.key(p)] && score > bestScore {
			s.best, bestScore = p, score
		}
	}
}

func (s *stockSampler) score(trial Trial) float64 {
	switch {
	case !s.problem.Cheapest:
		return trial.Rate
	case 1-trial.WaitShare >= supply.BusyStep:
		return -Footprint(trial.Config, trial.Config)
	}
	return -1e6 * trial.WaitShare
}

func (s *stockSampler) Leader() probe.Config { return s.problem.Grid.config(s.best) }

func (s *stockSampler) ExpectedRate(probe.Config) float64 { return 0 }

func (s *stockSampler) IsRisky(probe.Config) bool { return false }

func (s *stockSampler) InDoubt() probe.Config { return nil }

func (s *stockSampler) Noise() float64 { return abtest.Noise }

func (s *stockSampler) Prepare(rng *rand.Rand, _ Costs, _ time.Duration) bool {
	s.seed = rng.Int64()
	for g := s.problem.Grid; s.cursor < g.size; s.cursor++ {
		if p := g.at(s.cursor); g.isCanonical(p) && !s.tried[g.key(p)] {
			return true
		}
	}
	return false // everything has been tried
}

func (s *stockSampler) Suggest(trial goptuna.Trial) (probe.Config, error) {
	g := s.problem.Grid
	if s.newSampler == nil {
		return g.suggestPoint(trial, g.at(s.cursor))
	}
	globalRand.Lock()
	defer globalRand.Unlock()
	trial.Study.Sampler = s.newSampler(s.seed)
	return g.draw(trial)
}
