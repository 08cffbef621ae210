package tuner

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// A tryout ends at a gain below noGain or above clearGain. Between them it has tryoutProbes of each, and then needs keptGain.
	noGain, keptGain, clearGain = 1.05, 1.12, 1.5
	tryoutProbes                = 3
)

// further holds what is known of the knobs beyond the space.
type further struct {
	Tryouts []tryout `json:"tryouts,omitempty"`
	// Checks is how format 1 stored the comparison of each added knob.
	Checks map[string]probe.Comparison `json:"checks,omitempty"`
	// Probes are those after the confirmation, for the contributions and the suggestions.
	Probes []stage `json:"probes,omitempty"`
}

// A tryout compares the same settings Without a knob and With it. A knob that is kept holds for the rest of the study.
type tryout struct {
	Knob    string       `json:"knob"`
	Without probe.Config `json:"without"`
	With    probe.Config `json:"with"`
	// Rival is the best rate with any workers before it, which it must not fall short of.
	Rival    float64 `json:"rival"`
	OfSupply bool    `json:"of_supply,omitempty"`
	// IsWidened says that it has begun again with more workers.
	IsWidened bool `json:"is_widened,omitempty"`
	HasEnded  bool `json:"has_ended,omitempty"`
	IsKept    bool `json:"is_kept,omitempty"`
}

func (t *Tuner) storeFurther() error { return t.store.setJSON(furtherKey, t.study.further) }

// KnobNames returns those of the space, and the further ones that a trial had.
func (s *Study) KnobNames() []string {
	all := probe.Config{}
	maps.Copy(all, s.Defaults)
	for _, trial := range s.Trials {
		maps.Copy(all, trial.Config)
	}
	return all.Names()
}

// withKept gives a configuration the knobs that were kept, and none that was tried and dropped.
func (s *Study) withKept(config probe.Config) probe.Config {
	if config == nil {
		return nil
	}
	config = maps.Clone(config)
	for _, tried := range s.further.Tryouts {
		_, isInSpace := s.Defaults[tried.Knob]
		switch {
		case tried.IsKept && !s.failsKnobCheck(tried.Knob) && !config.IsIdle(tried.Knob):
			config[tried.Knob] = tried.With[tried.Knob]
		case isInSpace:
			config[tried.Knob] = s.Defaults[tried.Knob]
		default:
			delete(config, tried.Knob)
		}
	}
	return config
}

// hasKept reports whether a configuration has just those, so that its rate still says something to the search.
func (s *Study) hasKept(config probe.Config) bool { return s.withKept(config).Same(config) }

// probesFor returns the trials, or the probes of the supply, of which a tryout can be made.
func (s *Study) probesFor(ofSupply bool) (probes []stage) {
	if ofSupply {
		return s.stages.Supplies
	}
	for _, trial := range s.Trials {
		if trial.Troubled() {
			trial.Rate = 0
		}
		if !trial.Disturbed && !trial.Repeated && trial.Phase != PhaseAudit {
			probes = append(probes, stage{trial.Config, trial.Measurement})
		}
	}
	return probes
}

// meanRate is 0 if any of the configuration's probes has none.
func meanRate(probes []stage, config probe.Config) (rate float64, count int) {
	for _, p := range probes {
		if p.Config.Same(config) {
			if p.Rate == 0 {
				return 0, 1
			}
			rate, count = rate+p.Rate, count+1
		}
	}
	return rate / float64(max(1, count)), count
}

// advance returns the settings to probe next, or nil once the tryout has ended.
func (s *Study) advance(tried *tryout) probe.Config {
	probes := s.probesFor(tried.OfSupply)
	without, ofWithout := meanRate(probes, tried.Without)
	with, ofWith := meanRate(probes, tried.With)
	isClose := with > noGain*without && with < clearGain*without
	switch {
	case tried.HasEnded:
	case ofWith == 0:
		return tried.With
	case with > 0 && ofWithout == 0, isClose && ofWithout < ofWith:
		return tried.Without
	case isClose && ofWith < tryoutProbes:
		return tried.With
	case with <= keptGain*without && s.widen(tried, probes):
		return s.advance(tried)
	default:
		tried.HasEnded, tried.IsKept = true, with > keptGain*without && noGain*with > tried.Rival
	}
	return nil
}

// widen doubles the workers of a tryout whose knob saved CPU time and yet gained nothing: they were too few to use that time.
func (s *Study) widen(tried *tryout, probes []stage) bool {
	const savedShare = 0.25
	cpuOf := func(config probe.Config) float64 {
		i := slices.IndexFunc(probes, func(p stage) bool { return p.Config.Same(config) })
		if i < 0 || probes[i].Rate == 0 {
			return math.NaN()
		}
		return probes[i].Cores / probes[i].Rate
	}
	if saves := cpuOf(tried.With) < (1-savedShare)*cpuOf(tried.Without); !saves || tried.IsWidened {
		return false
	}
	doubled := min(2*float64(tried.With.Int(probe.Workers)), s.mostWorkers())
	workers := s.Space.grid(nil).Nearest(probe.Config{probe.Workers: doubled}, s.Defaults)[probe.Workers]
	with := withValue(tried.With, probe.Workers, workers)
	if with.Int(probe.Workers) <= tried.With.Int(probe.Workers) || s.faultAgainst(with) != nil {
		return false
	}
	tried.IsWidened, tried.With, tried.Without = true, with, withValue(tried.Without, probe.Workers, workers)
	return true
}

// gainOf is 0 if either of the tryout's settings has no rate.
func (s *Study) gainOf(tried tryout) float64 {
	probes := s.probesFor(tried.OfSupply)
	with, _ := meanRate(probes, tried.With)
	if without, _ := meanRate(probes, tried.Without); without > 0 {
		return with / without
	}
	return 0
}

// pendingTryout returns the settings that the latest one still wants probed, or nil.
func (s *Study) pendingTryout(ofSupply bool) probe.Config {
	if n := len(s.further.Tryouts); n > 0 && s.further.Tryouts[n-1].OfSupply == ofSupply {
		return s.advance(&s.further.Tryouts[n-1])
	}
	return nil
}

func (s *Study) hasTried(knob string) bool {
	return slices.ContainsFunc(s.further.Tryouts, func(tried tryout) bool { return tried.Knob == knob })
}

// hasTrialWith reports whether the usual search has a rate to start from, with a tryout's knob.
func (s *Study) hasTrialWith(tried tryout) bool {
	_, isInSpace := s.Defaults[tried.Knob]
	return !isInSpace && slices.ContainsFunc(s.Trials, func(trial Trial) bool { return trial.usable() && trial.Config[tried.Knob] != nil })
}

func (s *Study) signsOf(p stage) probe.Signs {
	signs := p.Signs
	most := min(s.Host.Cores, float64(p.Config.Int(probe.Workers)*max(1, s.Ranks)))
	signs.Tensors, signs.Computes = p.BatchTensors, probe.Computes(p.Cores, most, p.Rate/max(1, signs.BatchSamples))
	return signs
}

// diagnoseFurther returns the tryout for which the fastest probe with workers shows cause, or nil.
func (t *Tuner) diagnoseFurther(ofSupply bool) *tryout {
	s := t.study
	probes := slices.DeleteFunc(slices.Clone(s.probesFor(ofSupply)), func(p stage) bool {
		return p.Rate == 0 || p.Config.Int(probe.Workers) == 0 || !s.hasKept(p.Config)
	})
	if len(probes) == 0 || s.Sampler != SamplerFeedtune || s.Goal != GoalFastest {
		return nil
	}
	best := slices.MaxFunc(probes, func(a, b stage) int { return cmp.Compare(a.Rate, b.Rate) })
	for _, knob := range probe.FurtherKnobs() {
		_, isInSpace := s.Defaults[knob.Name]
		if knob.Searched != probe.WhenDiagnosed || isInSpace || s.hasTried(knob.Name) || !slices.Contains(best.Signs.Offers, knob.Name) || !knob.Further.IsShownBy(s.signsOf(best)) {
			continue
		}
		without := best.Config
		if cores := s.Host.Share(s.Ranks).WholeCores(); knob.Name == probe.WorkerThreads && without.Int(probe.Workers) < cores { // until then a pool may help
			without = s.withKept(t.grid.Nearest(probe.Config{probe.Workers: min(float64(cores), s.mostWorkers())}, without))
		}
		rival, _ := meanRate(probes, best.Config)
		return &tryout{Knob: knob.Name, Without: without, With: withValue(without, knob.Name, knob.Further.On), Rival: rival, OfSupply: ofSupply}
	}
	return nil
}

func withValue(config probe.Config, knob string, value any) probe.Config {
	config = maps.Clone(config)
	config[knob] = value
	return config
}

// tryFurther returns the search's next probe for a further knob, or nil. A step that is fed needs none.
func (t *Tuner) tryFurther(limit time.Duration) (*step, error) {
	s := t.study
	if leader := t.leader(); s.pendingTryout(false) == nil && leader != nil && s.summarize(leader, "").WaitShare > 2*probe.FedShare {
		if next := t.diagnoseFurther(false); next != nil && s.faultAgainst(next.With) == nil {
			s.further.Tryouts = append(s.further.Tryouts, *next)
		}
	}
	config := s.pendingTryout(false)
	if config == nil {
		return nil, nil
	}
	if err := t.storeFurther(); err != nil {
		return nil, err
	}
	plan := t.searchPlan(config, limit)
	plan.Floor, plan.GiveUp = loserShare*s.further.Tryouts[len(s.further.Tryouts)-1].Rival, t.giveUpAfter(config)
	return t.propose(Trial{Config: config, Phase: PhaseSearch}, plan)
}

// tryFurtherOnSupply does the same for a slow step. It begins with the further knobs in the space, at their farthest value.
func (t *Tuner) tryFurtherOnSupply(f feeding, isShort bool) (*step, error) {
	s := t.study
	if s.pendingTryout(true) == nil {
		next := t.askedTryout(f)
		if next == nil && isShort {
			next = t.diagnoseFurther(true)
		}
		if next != nil {
			s.further.Tryouts = append(s.further.Tryouts, *next)
		}
	}
	config := s.pendingTryout(true)
	if config == nil || t.left() < t.options.Budget/3 {
		return nil, nil
	}
	return t.supplyStep(config, t.supplyPlan(f)), t.storeFurther()
}

func (t *Tuner) askedTryout(f feeding) *tryout {
	s := t.study
	for _, knob := range s.Space {
		if on := s.farthestValue(knob); on != nil && len(knob.Values) > 1 && slices.Contains(knob.Values, s.Defaults[knob.Name]) && !s.hasTried(knob.Name) && !s.failsKnobCheck(knob.Name) {
			without := f.withWorkers(s.Defaults.Int(probe.Workers))
			return &tryout{Knob: knob.Name, Without: without, With: withValue(without, knob.Name, on), OfSupply: true}
		}
	}
	return nil
}

// farthestValue returns the value in the space at which a further knob does the most, or nil.
func (s *Study) farthestValue(knob Knob) any {
	further := probe.TraitsOf(knob.Name).Further
	if further == nil {
		return nil
	}
	if slices.Contains(knob.Values, further.On) {
		return further.On
	}
	if last := knob.Values[len(knob.Values)-1]; last != further.Off {
		return last
	}
	return nil
}
