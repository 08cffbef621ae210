package tuner

import (
	"cmp"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

// sideShare is the most of the budget that one probe for a contribution or a suggestion may take.
const sideShare = 0.06

// A Contribution is what one of several changed knobs gives.
type Contribution struct {
	Knob string `json:"knob"`
	// Gain is the answer's rate over that with this knob alone set back. It rests on short probes, and is 0 without one.
	Gain float64 `json:"gain"`
}

// ChangedKnobs returns those in which the answer differs from the baseline.
func (s *Study) ChangedKnobs() []string {
	return slices.DeleteFunc(s.Best.Config.Names(), func(knob string) bool {
		return s.Best.Config[knob] == s.Defaults.Value(knob) || s.Best.Config.IsIdle(knob)
	})
}

// setBack returns the answer with one knob as in the baseline.
func (s *Study) setBack(knob string) probe.Config {
	config := withValue(s.Best.Config, knob, s.Defaults[knob])
	for _, name := range config.Names() {
		if _, isInSpace := s.Defaults[name]; !isInSpace && (name == knob || config.IsIdle(name)) {
			delete(config, name)
		}
	}
	return config
}

// rateOf returns what any probe has shown of a configuration, and whether there was one.
func (s *Study) rateOf(config probe.Config) (rate float64, isProbed bool) {
	if config.Same(s.Defaults) && s.Baseline != nil {
		return s.Baseline.Rate, true
	}
	if summary := s.summarize(config, ""); summary != nil {
		return summary.Rate, true
	}
	base := s.slowBaseline()
	probes := s.further.Probes
	if base != nil {
		probes = slices.Concat(probes, s.stages.Supplies)
	}
	rate, count := meanRate(probes, config)
	switch {
	case rate == 0 || base == nil:
	case config.InProcess():
		rate = 1 / (1/rate + s.stepSeconds(*base))
	default:
		rate = min(rate, 1/s.stepSeconds(*base))
	}
	return rate, count > 0 || slices.ContainsFunc(s.Trials, func(trial Trial) bool { return trial.Config.Same(config) })
}

func (s *Study) contributions() (found []Contribution) {
	if !s.GainConfirmed || len(s.ChangedKnobs()) < 2 {
		return nil
	}
	for _, knob := range s.ChangedKnobs() {
		c := Contribution{Knob: knob}
		if rate, _ := s.rateOf(s.setBack(knob)); rate > 0 {
			c.Gain = s.Best.Rate / rate
		} else if i := slices.IndexFunc(s.further.Tryouts, func(tried tryout) bool { return tried.Knob == knob }); i >= 0 {
			c.Gain = s.gainOf(s.further.Tryouts[i])
		}
		found = append(found, c)
	}
	slices.SortStableFunc(found, func(a, b Contribution) int { return cmp.Compare(b.Gain, a.Gain) })
	return found
}

// apportion probes the answer with each changed knob set back, where no trial has.
func (t *Tuner) apportion(*step) (*step, error) {
	if s := t.study; t.mayProbeAside() {
		for _, c := range s.Contributions {
			if next := t.sideStep(s.setBack(c.Knob), search.Window); next != nil {
				return next, nil
			}
		}
	}
	return nil, nil
}

// mayProbeAside brings the study's figures up to date, if so.
func (t *Tuner) mayProbeAside() bool {
	if !t.study.Finished || t.deadline == 0 || t.options.SkipCheck || t.options.MaxRequests > 0 || t.study.stages.Fed {
		return false
	}
	t.study.conclude()
	return t.study.Best != nil
}

// sideStep returns nil for settings that have had a probe, would spoil the samples, or have no time for one.
func (t *Tuner) sideStep(config probe.Config, window time.Duration) *step {
	s := t.study
	restart := t.restartBetween(t.lastProbed, config)
	limit := min(t.left()+t.reserved-cleanUpTime, restart+window+seconds(sideShare*t.options.Budget.Seconds()))
	// Where no knob gives the batch size, the overhead already holds the first round.
	needed := restart + window + seconds(max(t.costs.Overhead(config), s.Best.FirstBatchSeconds)+s.Best.FirstBatchSeconds)
	if _, isProbed := s.rateOf(config); isProbed || s.faultAgainst(config) != nil || limit < needed {
		return nil
	}
	plan := probe.Plan{MinWindow: window, MaxWindow: 2 * window, Precision: searchPrecision, Limit: limit}
	next := t.stageStep(config, plan)
	if s.slowBaseline() != nil {
		next = t.supplyStep(config, plan)
	}
	next.isAside = true
	return next
}
