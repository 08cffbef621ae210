package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// bayesian is feedtune's own sampler. It probes the point that promises the most
// for each second, and stops when no point promises enough.
type bayesian struct {
	problem Problem
	grid    *Grid
	prior   *prior

	trials    []Trial
	surrogate surrogate
	visits    map[int]int
	// These hold each point's highest and lowest rate as it was measured.
	fastest, slowest map[int]float64
	unproven         map[int]bool
	// excluded holds the points that failed or ran out of time.
	excluded    map[int]bool
	feasibility *feasibility
	// probed holds the points that may be the answer. The incumbent has the highest value among them.
	probed                 []posterior
	incumbent, recommended posterior

	// stopFactor raises the gain that a probe must promise.
	stopFactor float64
	atCeiling  bool

	next point
}

// NewBayesian returns a cost-aware Bayesian optimisation, whose prior is a model of loaders.
func NewBayesian(problem Problem) Sampler { return &bayesian{problem: problem, grid: problem.Grid} }

func (s *bayesian) Observe(history History) {
	trials := history.Trials
	*s = bayesian{
		problem: s.problem, grid: s.grid, prior: s.prior,
		trials: trials, visits: map[int]int{}, fastest: map[int]float64{}, slowest: map[int]float64{},
		excluded:  ruledOutPoints(s.grid, trials),
		atCeiling: history.AtCeiling,
	}
	var stragglers supply.Stragglers
	if !s.problem.Cheapest {
		var probes []supply.Probe
		for _, trial := range trials {
			if trial.Usable {
				probes = append(probes, trial.Probe)
			}
		}
		stragglers = supply.StragglersOf(probes)
	}
	calmed := slices.Clone(trials)
	for i, trial := range calmed {
		if trial.Usable {
			calmed[i].Probe = stragglers.Calmed(trial.Probe)
		}
	}
	all := observations(s.grid, s.problem.Cheapest, calmed)
	if len(all) == 0 {
		return
	}
	if s.prior == nil {
		s.prior = newPrior(s.problem, trials[slices.IndexFunc(trials, func(t Trial) bool { return t.Usable })])
	}
	s.feasibility = newFeasibility(s.problem, history)
	s.surrogate = fitSurrogate(s.grid, all, s.prior)
	s.surrogate.stragglers = stragglers
	for _, trial := range trials {
		if !trial.Usable {
			continue
		}
		p := s.grid.locate(trial.Config)
		key := s.grid.key(p)
		s.visits[key]++
		s.fastest[key] = max(s.fastest[key], trial.Rate)
		s.slowest[key] = min(cmp.Or(s.slowest[key], trial.Rate), trial.Rate)
		if s.visits[key] == 1 && s.grid.inside(p) && !s.excluded[key] {
			s.probed = append(s.probed, s.surrogate.at(p))
		}
	}
	s.setAsideUnproven()
	for _, trial := range trials {
		if key := s.grid.key(s.grid.locate(trial.Config)); trial.GivenUp && s.visits[key] == 0 {
			s.excluded[key] = true
		}
	}
	s.recommend()
	patience := 6 + 100*math.Hypot(s.surrogate.Noise, s.surrogate.Own) // in trials: noise and roughness hide progress
	s.stopFactor = 1 + math.Pow(float64(s.trialsWithoutProgress())/patience, 4)
}

// trialsWithoutProgress counts the latest trials whose leader was, as far as is
// now known, already about as good as the incumbent. The longer that lasts, the more
// the surrogate has overrated what is left to find.
func (s *bayesian) trialsWithoutProgress() int {
	means := map[int]float64{}
	for _, b := range s.probed {
		means[s.grid.key(b.Indexes)] = b.Mean
	}
	for i, trial := range s.trials[:len(s.trials)-1] {
		if trial.Leader == nil {
			continue
		}
		if mean, ok := means[s.grid.key(s.grid.locate(trial.Leader))]; ok &&
			mean > s.incumbent.Mean-1.5*supply.Indifference {
			return len(s.trials) - 1 - i
		}
	}
	return 0
}

// lowerBoundSDs is the standard deviations by which a posterior must hold before the answer rests on it.
const lowerBoundSDs = 0.35

// recommend takes the smallest footprint among the points that are good enough.
func (s *bayesian) recommend() {
	lowerBound := func(b posterior) float64 { return b.Mean - lowerBoundSDs*math.Sqrt(b.Variance) }
	for _, b := range s.probed {
		if s.incumbent.Indexes == nil || lowerBound(b) > lowerBound(s.incumbent) {
			s.incumbent = b
		}
	}
	// The last leader keeps its place against a rival that may only have been lucky.
	if n := len(s.trials); n > 1 && s.trials[n-2].Leader != nil {
		last := s.grid.locate(s.trials[n-2].Leader)
		for _, b := range s.probed {
			if slices.Equal(b.Indexes, last) && s.incumbent.Mean-b.Mean < lowerBoundSDs*s.surrogate.sd(b, s.incumbent) {
				s.incumbent = b
			}
		}
	}
	s.recommended = s.incumbent
	for _, b := range s.probed {
		margin, sd := s.margin(b)
		if margin > lowerBoundSDs*sd && s.footprint(b) < s.footprint(s.recommended) {
			s.recommended = b
		}
	}
}

// margin returns by how much a point is better than good enough, and the doubt in that.
func (s *bayesian) margin(b posterior) (margin, sd float64) {
	if s.problem.Cheapest {
		return b.Mean - math.Log(supply.BusyStep), math.Sqrt(b.Variance)
	}
	return b.Mean - s.incumbent.Mean - math.Log(1-supply.Indifference), s.surrogate.sd(b, s.incumbent)
}

func (s *bayesian) footprint(b posterior) float64 {
	return Footprint(s.grid.config(b.Indexes), s.problem.Baseline)
}

func (s *bayesian) ExpectedRate(config probe.Config) float64 {
	return s.slowishRate(s.surrogate.at(s.grid.locate(config)))
}

func (s *bayesian) IsRisky(config probe.Config) bool {
	return s.feasibility != nil && s.feasibility.chance(s.grid.locate(config)) > 0.5
}

func (s *bayesian) Leader() probe.Config { return s.grid.config(s.recommended.Indexes) }

func (s *bayesian) Noise() float64 {
	if s.surrogate.Model == nil || s.problem.Cheapest {
		return abtest.Noise
	}
	return s.surrogate.Noise
}

func (s *bayesian) Suggest(trial goptuna.Trial) (probe.Config, error) {
	return s.grid.suggestPoint(trial, s.next)
}

func (s *bayesian) Prepare(rng *rand.Rand, costs Costs, limit time.Duration) bool {
	if s.surrogate.Model == nil {
		return false
	}
	running := s.trials[len(s.trials)-1].Config
	cost := func(b posterior) float64 {
		seconds := costs.OfProbe(s.grid.number(b.Indexes, probe.RoleParallelism, 0),
			s.grid.number(b.Indexes, probe.RoleBatch, 1), s.slowishRate(b))
		if slices.ContainsFunc(s.problem.Variables, func(name string) bool {
			return s.grid.config(b.Indexes)[name] != running[name]
		}) {
			seconds += costs.Restart
		}
		return seconds
	}
	if s.next = s.opening(); s.next == nil {
		s.next = s.overlooked()
	}
	if s.next != nil && (cost(s.surrogate.at(s.next)) > limit.Seconds() || s.feasibility.chance(s.next) > 0.5) {
		s.next = nil
	}
	mostWorkers := s.mostWorkers()
	// choose sets next, unless it is set, to the allowed point with the highest score above 0.
	choose := func(score func(b posterior, seconds float64) float64) {
		if s.next != nil {
			return
		}
		s.next = s.maximize(rng, func(p point) float64 {
			risk := s.feasibility.chance(p)
			if s.excluded[s.grid.key(p)] || risk > mostRisk ||
				s.grid.number(p, probe.RoleParallelism, 0) > mostWorkers {
				return 0
			}
			b := s.surrogate.at(p)
			seconds := cost(b)
			if seconds > limit.Seconds() && s.incumbent.Indexes != nil {
				return 0
			}
			return score(b, seconds) * (1 - risk) * (1 - risk)
		})
	}
	if s.incumbent.Indexes == nil { // the baseline lies outside the space or the limits
		choose(func(b posterior, seconds float64) float64 { return s.slowishRate(b) / seconds })
		return s.next != nil
	}
	if limit.Seconds() < lastProbes*s.trials[len(s.trials)-1].Seconds {
		choose(s.oldBatchSizeScore())
	}
	if margin, _ := s.margin(s.incumbent); !s.problem.Cheapest && !s.atCeiling || margin < 0 {
		choose(s.gainPerCost)
	}
	choose(s.savingPerCost)
	choose(s.oldBatchSizeScore())
	return s.next != nil
}

// mostRisk is the chance of trouble above which a point is not probed.
const mostRisk = 0.9

// lastProbes is how many probes before the end of its time the search turns to loose ends.
const lastProbes = 2

// mostWorkers lets the workers grow by steps, so that no probe swamps the machine unannounced.
func (s *bayesian) mostWorkers() float64 {
	tried := 0.0
	for _, trial := range s.trials {
		tried = max(tried, float64(trial.Config.Int(probe.Workers)))
	}
	nextStep := math.Inf(1)
	if i := s.grid.byRole[probe.RoleParallelism]; i >= 0 {
		for _, value := range s.grid.space[i].Values {
			if n, _ := Number(value); n > tried {
				nextStep = min(nextStep, n)
			}
		}
	}
	return max(8, 2*s.problem.Cores, 2*tried, nextStep)
}

// slowishRate leans to the low side, because a probe's cost is the inverse of its rate.
func (s *bayesian) slowishRate(b posterior) float64 {
	if s.problem.Cheapest {
		return math.Exp(s.prior.at(b.Indexes).logRate)
	}
	return math.Exp(b.Mean - b.Variance/2)
}
