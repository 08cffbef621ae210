package tuner

import (
	"math"
	globalrand "math/rand"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/c-bata/goptuna"
	"github.com/c-bata/goptuna/tpe"
)

// A sampler chooses the trials of the search, through goptuna.
type sampler interface {
	// observe takes all the trials so far.
	observe(trials []Trial)
	// leader returns the answer so far, or nil.
	leader() point
	// noise returns the estimated spread of log(rate) between probes.
	noise() float64
	// expectedRate returns the rate that a point should at least have, or 0 if it cannot say.
	expectedRate(p point) float64
	// prepare reports whether another trial, of at most limit, is worth its time.
	prepare(rng *rand.Rand, costs costs, limit time.Duration) bool
	// attach sets the study's samplers for that trial.
	attach(study *goptuna.Study)
}

func newSampler(g *grid, definition Definition) sampler {
	if definition.Sampler == SamplerFeedtune {
		return &search{grid: g, definition: definition}
	}
	return &stockSampler{kind: definition.Sampler, grid: g, goal: definition.Goal}
}

// globalRand guards the global generator, from which goptuna's TPE draws.
var globalRand sync.Mutex

// suggest starts a trial at the point that the sampler has prepared.
func (l ledger) suggest(g *grid, s sampler) (int, point, error) {
	id, err := l.Storage.CreateNewTrial(l.ID)
	if err != nil {
		return 0, nil, err
	}
	globalRand.Lock()
	defer globalRand.Unlock()
	s.attach(l.Study)
	trial := goptuna.Trial{Study: l.Study, ID: id}
	if err := trial.CallRelativeSampler(); err != nil {
		return 0, nil, err
	}
	p := make(point, len(g.space))
	for i, knob := range g.space {
		d := distribution(knob)
		if d.High == 0 {
			continue
		}
		index, err := trial.SuggestDiscreteFloat(knob.Name, d.Low, d.High, d.Q)
		if err != nil {
			return 0, nil, err
		}
		p[i] = int(math.Round(index))
	}
	return id, g.canonical(p), nil
}

// indexesOf returns a point in the form that a goptuna.RelativeSampler gives.
func indexesOf(space Space, p point) map[string]float64 {
	indexes := make(map[string]float64, len(space))
	for i, knob := range space {
		indexes[knob.Name] = float64(p[i])
	}
	return indexes
}

// A stockSampler is TPE, random or grid search, for comparison. Its answer is
// the best single trial, as a general tuner's is.
type stockSampler struct {
	kind, goal string
	grid       *grid

	best   point
	tried  map[int]bool
	seed   int64
	cursor int
}

func (s *stockSampler) observe(trials []Trial) {
	s.best, s.tried = nil, map[int]bool{}
	failed := failedPoints(s.grid, trials)
	bestScore := math.Inf(-1)
	for _, trial := range trials {
		if trial.Phase == PhaseAudit {
			continue
		}
		p := s.grid.locate(trial.Config)
		s.tried[s.grid.key(p)] = true
		score := trial.Rate
		if s.goal == GoalCheapest {
			if score = -1e6 * trial.WaitShare; 1-trial.WaitShare >= busyEnough {
				score = -footprint(trial.Config, trial.Config)
			}
		}
		if trial.usable() && s.grid.inside(p) && !failed[s.grid.key(p)] && score > bestScore {
			s.best, bestScore = p, score
		}
	}
}

func (s *stockSampler) leader() point { return s.best }

func (s *stockSampler) expectedRate(point) float64 { return 0 }

func (s *stockSampler) noise() float64 { return typicalNoise }

func (s *stockSampler) prepare(rng *rand.Rand, _ costs, _ time.Duration) bool {
	s.seed = rng.Int64()
	for ; s.cursor < s.grid.space.Size(); s.cursor++ {
		if p := s.grid.at(s.cursor); s.grid.isCanonical(p) && !s.tried[s.grid.key(p)] {
			return true
		}
	}
	return false // everything has been tried
}

func (s *stockSampler) attach(study *goptuna.Study) {
	switch s.kind {
	case SamplerTPE:
		// This acts only in a main module that sets randseednop=0, as ours does.
		globalrand.Seed(s.seed) //nolint:staticcheck // goptuna gives no other way to make TPE repeatable
		study.Sampler = tpe.NewSampler(tpe.SamplerOptionSeed(s.seed))
	case SamplerRandom:
		study.Sampler = goptuna.NewRandomSampler(goptuna.RandomSamplerOptionSeed(s.seed))
	case SamplerGrid:
		study.RelativeSampler = s
	}
}

// SampleRelative implements goptuna.RelativeSampler, for the grid.
func (s *stockSampler) SampleRelative(*goptuna.Study, goptuna.FrozenTrial, map[string]any) (map[string]float64, error) {
	return indexesOf(s.grid.space, s.grid.at(s.cursor)), nil
}

// failedPoints returns the keys of the points that have failed or broken a limit even once.
func failedPoints(g *grid, trials []Trial) map[int]bool {
	failed := map[int]bool{}
	for _, trial := range ruledOut(trials) {
		failed[g.key(g.locate(trial.Config))] = true
	}
	return failed
}
