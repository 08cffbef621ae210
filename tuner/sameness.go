package tuner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/probe"
)

// Judge turns a comparison of config with the user's own settings into warnings. It
// also reports whether config has one of the faults, or would change what the job sees.
func Judge(own, config probe.Config, comparison probe.Comparison) (warnings []probe.Warning, fails bool) {
	comparison.EpochsUnseen = false
	s := &Study{Definition: Definition{Defaults: own}, checks: []check{{Workers: config.Int(probe.Workers), Comparison: comparison}}}
	var list warningList
	for _, f := range s.foundFaults() {
		list.add(f.code, "%s. %s", s.causesOf(f.code), f.mend)
		fails = fails || s.rulesOut(f, config) || f.strikes != nil && f.strikes(s.modeOf(config))
	}
	return list, fails
}

func (s *Study) modeOf(config probe.Config) workerMode {
	persistent, isKnob := config[probe.PersistentWorkers].(bool)
	if !isKnob {
		persistent = slices.ContainsFunc(s.checks, func(c check) bool { return c.Workers > 0 && c.Persistent })
	}
	return workerMode{config.Int(probe.Workers), persistent && !config.InProcess(), config.Int(probe.ReadThreads), config.Int(probe.Prefetch)}
}

// foundFaults returns those of all checks, each once.
func (s *Study) foundFaults() (found []fault) {
	var names []string
	for _, c := range s.checks {
		for _, name := range c.Faults {
			if f, known := faults[name]; known && !slices.Contains(names, name) && (!f.doubtful || s.ranWithoutWorkers()) {
				if subject := c.Subjects[name]; subject != "" {
					f.cause += " (" + subject + ")"
				}
				names, found = append(names, name), append(found, f)
			}
		}
	}
	if i := slices.IndexFunc(s.checks, s.hasGivenUp); i >= 0 {
		f := fault{
			code: Unchecked, cause: "it was not shown that other settings keep the samples, since " + s.checks[i].reason(),
			mend:    "Fix that, or give a larger --budget; `feedtune check` looks closer",
			covers:  func(config probe.Config) bool { return s.unshownKnobs(config) != nil },
			isQuiet: found != nil,
		}
		if s.UnknownClass != "" {
			f.code = UnknownClass
		}
		found = append(found, f)
	}
	if s.areEpochsUnseen() {
		found = append(found, fault{
			code: Unchecked, isQuiet: true, mend: "Give a --budget in which an epoch ends",
			cause:  "no probe met the end of an epoch, where the loop may change the dataset unseen by persistent workers",
			alters: func(own, m workerMode) bool { return m.persistent != own.persistent && !m.inProcess() },
		})
	}
	return found
}

func (s *Study) ranWithoutWorkers() bool {
	return s.Defaults.InProcess() && slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.usable() && t.Config.InProcess() })
}

func (s *Study) rulesOut(f fault, config probe.Config) bool {
	if f.knob != "" {
		return config.Value(f.knob) != s.Defaults.Value(f.knob) && !config.IsIdle(f.knob)
	}
	if f.covers != nil {
		return f.covers(config)
	}
	if f.alters == nil {
		return f.strikes(s.modeOf(config))
	}
	return f.alters(s.modeOf(s.Defaults), s.modeOf(config))
}

// faultAgainst returns a fault that keeps a configuration from being the answer, or nil.
func (s *Study) faultAgainst(config probe.Config) *fault {
	for _, f := range s.foundFaults() {
		if s.rulesOut(f, config) {
			return &f
		}
	}
	return nil
}

// fastestAgainst returns the highest rate among the trials that a fault rules out, or 0.
func (s *Study) fastestAgainst(f fault) (rate float64) {
	for _, trial := range s.Trials {
		if trial.usable() && s.rulesOut(f, trial.Config) {
			rate = max(rate, s.summarize(trial.Config, "").Rate)
		}
	}
	return rate
}

// excluder lets the search probe what a fault rules out once, to learn what mending it would gain.
func (s *Study) excluder() func(probe.Config) bool {
	probed := slices.DeleteFunc(s.foundFaults(), func(f fault) bool {
		return !slices.ContainsFunc(s.Trials, func(t Trial) bool { return s.rulesOut(f, t.Config) })
	})
	if len(probed) == 0 {
		return nil
	}
	return func(config probe.Config) bool {
		return slices.ContainsFunc(probed, func(f fault) bool { return s.rulesOut(f, config) })
	}
}

func (s *Study) ownSettingsHave(f fault) bool {
	return f.strikes != nil && f.strikes(s.modeOf(s.Defaults))
}

func (s *Study) causesOf(code string) string {
	var causes []string
	for _, f := range s.foundFaults() {
		if f.code == code {
			causes = append(causes, f.cause)
		}
	}
	return strings.Join(causes, "; and ")
}

func (s *Study) explainFault(f fault) string {
	text := s.causesOf(f.code) + ". Settings that would change the samples are never the answer. " + f.mend
	if s.ownSettingsHave(f) {
		text = fmt.Sprintf("your own settings (%s) already have this fault: %s. %s", s.Defaults, s.causesOf(f.code), f.mend)
	}
	if s.UnknownClass != "" {
		text = fmt.Sprintf("feedtune does not know the class %s, and changes it only if it passes the check of the same training: %s", s.UnknownClass, text)
	}
	if rate := s.fastestAgainst(f); s.Best != nil && rate > LikelyGain*s.Best.Rate {
		text += fmt.Sprintf(". That would allow about %.0f samples/s, %.1fx the answer's rate", rate, rate/s.Best.Rate)
	}
	return text
}

// warnOfFaults puts those of the user's own settings first.
func (s *Study) warnOfFaults(list *warningList) {
	for _, own := range []bool{true, false} {
		for _, f := range s.foundFaults() {
			costsGain := s.Best != nil && s.fastestAgainst(f) > LikelyGain*s.Best.Rate
			isSaid := f.code == UnshardedStream && slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.Wrong == DuplicateSamples })
			if s.ownSettingsHave(f) == own && (costsGain || !f.isQuiet) && !isSaid {
				list.add(f.code, "%s", s.explainFault(f))
			}
		}
	}
}
