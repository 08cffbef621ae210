package advice

import (
	"cmp"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// setBack returns the answer with one knob as in the baseline.
func (s *review) setBack(knob string) probe.Config {
	config := s.Best.Config.With(knob, s.Defaults[knob])
	for _, name := range config.Names() {
		if _, isInSpace := s.Defaults[name]; !isInSpace && (name == knob || config.IsIdle(name)) {
			delete(config, name)
		}
	}
	return config
}

// rateOf returns what any probe has shown of a configuration, and whether there was one.
func (s *review) rateOf(config probe.Config) (rate float64, isProbed bool) {
	if config.Same(s.Defaults) && s.Baseline != nil {
		return s.Baseline.Rate, true
	}
	if summary := s.Summarize(config, ""); summary != nil {
		return summary.Rate, true
	}
	probes := slices.Concat(s.Extra.Probes, s.Stages.Supplies)
	i := slices.IndexFunc(probes, func(p supply.Probe) bool { return p.Config.Same(config) })
	if i < 0 {
		return 0, s.AnyTrial(func(trial studies.Trial) bool { return trial.Config.Same(config) })
	}
	if rate = probes[i].Rate; rate == 0 || !s.HasSlowSteps() {
		return rate, true
	}
	step := s.Observe(s.Best.Config).Step // that probe was of the loader alone
	if config.InProcess() {
		return 1 / (1/rate + step), true
	}
	return min(rate, 1/step), true
}

func (s *review) contributions() (found []studies.Contribution) {
	if !s.GainConfirmed || len(s.ChangedKnobs()) < 2 {
		return nil
	}
	for _, knob := range s.ChangedKnobs() {
		c := studies.Contribution{Knob: knob}
		if rate, _ := s.rateOf(s.setBack(knob)); rate > 0 {
			c.Gain = s.Best.Rate / rate
		} else if test := s.TestOf(knob); test != nil {
			with, _ := s.rateOf(test.With)
			if without, _ := s.rateOf(test.Without); without > 0 {
				c.Gain = with / without
			}
		}
		found = append(found, c)
	}
	slices.SortStableFunc(found, func(a, b studies.Contribution) int { return cmp.Compare(b.Gain, a.Gain) })
	return found
}

// ToApportion returns the answer with each changed knob set back, where no probe has been made of that.
func ToApportion(study *studies.Study) (configs []probe.Config) {
	s := reviewOf(study)
	for _, c := range s.Contributions {
		if config := s.setBack(c.Knob); s.wantsProbe(config) {
			configs = append(configs, config)
		}
	}
	return configs
}

func (s *review) wantsProbe(config probe.Config) bool {
	_, isProbed := s.rateOf(config)
	return config != nil && !isProbed && s.evidence.FaultAgainst(config) == nil
}
