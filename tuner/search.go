package tuner

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
)

// search is feedtune's own sampler. It probes the point that promises the most
// for each second, and stops when no point promises enough.
type search struct {
	grid       *grid
	definition Definition
	prior      *prior

	trials []Trial
	model  model
	visits map[int]int
	// barred holds the points that failed or ran out of time.
	barred  map[int]bool
	hazards *hazards
	// probed holds the points that may be the answer. top is the one with the
	// highest value, and answer the one that is recommended.
	probed      []belief
	top, answer belief

	// impatience raises the gain that a probe must promise.
	impatience float64

	next point
}

func (s *search) observe(trials []Trial) {
	*s = search{
		grid: s.grid, definition: s.definition, prior: s.prior,
		trials: trials, visits: map[int]int{}, barred: failedPoints(s.grid, trials),
	}
	all := observations(s.grid, s.definition.Goal, trials)
	if len(all) == 0 {
		return
	}
	if s.prior == nil {
		s.prior = newPrior(s.grid, s.definition, trials[slices.IndexFunc(trials, Trial.usable)])
	}
	s.hazards = newHazards(s.grid, trials)
	s.model = fitModel(s.grid, all, s.prior)
	for _, trial := range trials {
		if trial.usable() {
			p := s.grid.locate(trial.Config)
			key := s.grid.key(p)
			if s.visits[key]++; s.visits[key] == 1 && s.grid.inside(p) && !s.barred[key] {
				s.probed = append(s.probed, s.model.at(p))
			}
		}
	}
	for _, trial := range trials {
		if key := s.grid.key(s.grid.locate(trial.Config)); trial.Rate == 0 && trial.State == Pruned && trial.Phase != PhaseAudit && s.visits[key] == 0 {
			s.barred[key] = true
		}
	}
	s.chooseAnswer()
	patience := 6 + 100*math.Hypot(s.model.Noise, s.model.Own) // in trials: noise and roughness hide progress
	s.impatience = 1 + math.Pow(float64(s.trialsWithoutProgress())/patience, 4)
}

// trialsWithoutProgress counts the latest trials whose leader was, as far as is
// now known, already about as good as the top. The longer that lasts, the more
// the model has overrated what is left to find.
func (s *search) trialsWithoutProgress() int {
	means := map[int]float64{}
	for _, b := range s.probed {
		means[s.grid.key(b.Indexes)] = b.Mean
	}
	for i, trial := range s.trials[:len(s.trials)-1] {
		if trial.Leader == nil {
			continue
		}
		if mean, ok := means[s.grid.key(s.grid.locate(trial.Leader))]; ok && mean > s.top.Mean-1.5*indifference {
			return len(s.trials) - 1 - i
		}
	}
	return 0
}

// caution is the standard deviations by which a belief must hold before the answer rests on it.
const caution = 0.35

// chooseAnswer takes the smallest footprint among the points that are good enough.
func (s *search) chooseAnswer() {
	cautious := func(b belief) float64 { return b.Mean - caution*math.Sqrt(b.Variance) }
	for _, b := range s.probed {
		if s.top.Indexes == nil || cautious(b) > cautious(s.top) {
			s.top = b
		}
	}
	// The last leader keeps its place against a rival that may only have been lucky.
	if n := len(s.trials); n > 1 && s.trials[n-2].Leader != nil {
		last := s.grid.locate(s.trials[n-2].Leader)
		for _, b := range s.probed {
			if slices.Equal(b.Indexes, last) && s.top.Mean-b.Mean < caution*s.model.sd(b, s.top) {
				s.top = b
			}
		}
	}
	s.answer = s.top
	for _, b := range s.probed {
		margin, sd := s.margin(b)
		if margin > caution*sd && s.footprint(b) < s.footprint(s.answer) {
			s.answer = b
		}
	}
}

// margin returns by how much a point is better than good enough, and the doubt in that.
func (s *search) margin(b belief) (margin, sd float64) {
	if s.definition.Goal == GoalCheapest {
		return b.Mean - math.Log(busyEnough), math.Sqrt(b.Variance)
	}
	return b.Mean - s.top.Mean - math.Log(1-indifference), s.model.sd(b, s.top)
}

func (s *search) footprint(b belief) float64 {
	return footprint(s.grid.space.config(b.Indexes), s.definition.Defaults)
}

func (s *search) expectedRate(p point) float64 { return s.slowishRate(s.model.at(p)) }

func (s *search) leader() point { return s.answer.Indexes }

func (s *search) noise() float64 {
	if s.model.Model == nil || s.definition.Goal == GoalCheapest {
		return typicalNoise
	}
	return s.model.Noise
}

func (s *search) attach(study *goptuna.Study) { study.RelativeSampler = s }

// SampleRelative implements goptuna.RelativeSampler.
func (s *search) SampleRelative(*goptuna.Study, goptuna.FrozenTrial, map[string]any) (map[string]float64, error) {
	return indexesOf(s.grid.space, s.next), nil
}

func (s *search) prepare(rng *rand.Rand, costs costs, limit time.Duration) bool {
	if s.model.Model == nil {
		return false
	}
	cost := func(b belief) float64 {
		return costs.ofProbe(s.grid.number(b.Indexes, probe.Workers, 0), s.grid.number(b.Indexes, probe.BatchSize, 1), s.slowishRate(b))
	}
	if s.next = s.opening(); s.next != nil && (cost(s.model.at(s.next)) > limit.Seconds() || s.hazards.chance(s.next) > 0.5) {
		s.next = nil
	}
	mostWorkers := s.mostWorkers()
	// choose sets next, unless it is set, to the allowed point with the highest score above 0.
	choose := func(score func(b belief, seconds float64) float64) {
		if s.next != nil {
			return
		}
		s.next = s.maximize(rng, func(p point) float64 {
			hazard := s.hazards.chance(p)
			if s.barred[s.grid.key(p)] || hazard > mostHazard || s.grid.number(p, probe.Workers, 0) > mostWorkers {
				return 0
			}
			b := s.model.at(p)
			seconds := cost(b)
			if seconds > limit.Seconds() && s.top.Indexes != nil {
				return 0
			}
			return score(b, seconds) * (1 - hazard) * (1 - hazard)
		})
	}
	if s.top.Indexes == nil { // the baseline lies outside the space or the limits
		choose(func(b belief, seconds float64) float64 { return s.slowishRate(b) / seconds })
		return s.next != nil
	}
	if limit.Seconds() < lastProbes*s.trials[len(s.trials)-1].Seconds {
		choose(s.oldBatchSizeScore())
	}
	if margin, _ := s.margin(s.top); s.definition.Goal == GoalFastest || margin < 0 {
		choose(s.speedScore)
	}
	choose(s.savingScore)
	choose(s.oldBatchSizeScore())
	return s.next != nil
}

// mostHazard is the chance of trouble above which a point is not probed.
const mostHazard = 0.9

// lastProbes is how many probes before the end of its time the search turns to loose ends.
const lastProbes = 2

// mostWorkers lets the workers grow by steps, so that no probe swamps the machine unannounced.
func (s *search) mostWorkers() float64 {
	tried := 0.0
	for _, trial := range s.trials {
		tried = max(tried, float64(trial.Config.Int(probe.Workers)))
	}
	nextStep := math.Inf(1)
	if i := s.grid.workers; i >= 0 {
		for _, value := range s.grid.space[i].Values {
			if n, _ := asNumber(value); n > tried {
				nextStep = min(nextStep, n)
			}
		}
	}
	return max(8, 2*s.definition.Host.Share(s.definition.Ranks).Cores, 2*tried, nextStep)
}

// slowishRate leans to the low side, because a probe's cost is the inverse of its rate.
func (s *search) slowishRate(b belief) float64 {
	if s.definition.Goal == GoalCheapest {
		return math.Exp(s.prior.at(b.Indexes).logRate)
	}
	return math.Exp(b.Mean - b.Variance/2)
}
