package tuner

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// leastCheckTime lets a check collect what is already known, even at the end of the budget.
	leastCheckTime = time.Second
	// A stream is also compared as whole epochs if one takes less than shortEpochShare of the budget.
	shortEpochShare = 0.03
)

// A check is what one probe has shown of the same training. A Final one is no probe, and was asked of a winner.
type check struct {
	Config  probe.Config `json:"config"`
	Workers int          `json:"workers"`
	Final   bool         `json:"final"`
	Seconds float64      `json:"seconds"`
	probe.Comparison
}

func (c check) reason() string {
	return cmp.Or(c.Unchecked, "the study ended before they were compared")
}

// SameTraining says what is known of whether the answer gives the job the samples that its own settings do.
type SameTraining struct {
	// Checked says that the answer passed, on that many Samples.
	Checked bool `json:"checked"`
	Samples int  `json:"samples"`
	// Seconds is what the checks took of the budget, apart from the probes.
	Seconds float64 `json:"seconds"`
	// Stream says that the order of the samples follows the worker count.
	Stream bool `json:"stream"`
	// Withheld lists the knobs that were not shown to keep the samples where nothing validates them, for the Reason
	// given. Config is then the answer with the user's own values for those.
	Withheld []string     `json:"withheld,omitempty"`
	Reason   string       `json:"reason,omitempty"`
	Config   probe.Config `json:"config,omitempty"`
	// Except lists the knobs that the answer changes, and that are outside the promise.
	Except []string `json:"except,omitempty"`
}

// IsWithheld reports whether Best is only for `feedtune run`, which validates each batch.
func (s *Study) IsWithheld() bool { return s.SameTraining != nil && s.SameTraining.Withheld != nil }

// Withhold notes in SameTraining that some knobs of the answer must not leave feedtune.
func (s *Study) Withhold(knobs []string, reason string) {
	same, config := s.SameTraining, maps.Clone(s.Best.Config)
	for _, knob := range knobs {
		if !isPromised(knob) {
			continue
		}
		delete(config, knob)
		if own, has := s.Defaults[knob]; has {
			config[knob] = own
		}
		same.Withheld, same.Reason, same.Config = append(same.Withheld, knob), reason, config
	}
}

func isPromised(knob string) bool {
	traits := probe.TraitsOf(knob)
	return traits.IsTransport() || traits.IsAdded()
}

func (t *Tuner) checks() bool {
	_, hasWorkers := t.study.Defaults[probe.Workers]
	_, hasThreads := t.study.Defaults[probe.ReadThreads]
	return t.subject.Abilities.Compare && (hasWorkers || hasThreads) && !t.options.SkipCheck
}

// unshownKnobs returns those in which config differs from the user's own settings, without a check to cover that.
func (s *Study) unshownKnobs(config probe.Config) (knobs []string) {
	showsWorkers := func(c check) bool {
		threads, hasThreads := c.Config[probe.ReadThreads]
		isAlike := c.Workers == config.Int(probe.Workers) && (!hasThreads || threads == config[probe.ReadThreads])
		return c.IsShown && (c.AnyWorkers || isAlike)
	}
	for _, knob := range config.Names() {
		isShown := true
		switch {
		case config[knob] == s.Defaults.Value(knob) || config.IsIdle(knob):
		case probe.TraitsOf(knob).IsAdded():
			isShown = slices.ContainsFunc(s.checks, func(c check) bool { return slices.Contains(c.Knobs, knob) })
		case knob == probe.Workers || knob == probe.ReadThreads || knob == probe.PersistentWorkers:
			isShown = slices.ContainsFunc(s.checks, showsWorkers)
		}
		if !isShown {
			knobs = append(knobs, knob)
		}
	}
	return knobs
}

func (s *Study) hasGivenUp(c check) bool {
	return c.Final && c.Config != nil && s.unshownKnobs(c.Config) != nil
}

// areEpochsUnseen goes by the latest check, since the loop may be seen at any time.
func (s *Study) areEpochsUnseen() bool {
	for _, c := range slices.Backward(s.checks) {
		if c.IsShown {
			return c.EpochsUnseen
		}
	}
	return false
}

func (s *Study) failsKnobCheck(knob string) bool {
	return slices.ContainsFunc(s.checks, func(c check) bool { return slices.Contains(c.Faults, knob) })
}

// checkOf returns the check that a winner still needs, or nil. Its probes have usually shown enough.
func (t *Tuner) checkOf(winner probe.Config) *step {
	s, config := t.study, maps.Clone(t.study.Defaults)
	for knob, value := range winner {
		if isPromised(knob) {
			config[knob] = value
		}
	}
	isDone := slices.ContainsFunc(s.checks, func(c check) bool { return c.Final && c.Config.Same(config) })
	if !t.checks() || isDone || s.unshownKnobs(config) == nil && !t.hasShortStream(winner) {
		return nil
	}
	plan := probe.Plan{Limit: max(leastCheckTime, t.left()/2), StartPatience: t.options.StartTimeout}
	if t.study.Trials[0].Rate > 0 {
		plan.StartPatience = leastPatience + 2*t.startUp
	}
	return &step{Proposal: t.proposalOf(PhaseCheck, config, plan), began: t.now()}
}

func (t *Tuner) hasShortStream(winner probe.Config) bool {
	s := t.study
	own, epoch := s.summarize(s.Defaults, ""), 0
	for _, trial := range s.Trials {
		epoch = max(epoch, trial.EpochSamples)
	}
	isStream := slices.ContainsFunc(s.checks, func(c check) bool { return c.Stream })
	isShort := own != nil && epoch > 0 && float64(epoch)/own.Rate < shortEpochShare*t.options.Budget.Seconds()
	return isStream && isShort && winner[probe.Workers] != s.Defaults[probe.Workers] && t.options.MaxRequests == 0
}

// checkReserve is the time that the search keeps for a leader's check.
func (t *Tuner) checkReserve(leader probe.Config) time.Duration {
	if !t.checks() || t.study.unshownKnobs(leader) == nil {
		return 0
	}
	return t.pairCost(leader, 0)
}

func (t *Tuner) recordComparison(told *step, found *probe.Comparison) error {
	isFinal, config := told.Phase == PhaseCheck, told.Request.Config
	if found == nil && !isFinal {
		return nil
	}
	c := check{Config: config, Workers: config.Int(probe.Workers), Final: isFinal}
	if c.Comparison = *cmp.Or(found, &probe.Comparison{}); isFinal {
		c.Seconds = (t.now() - told.began).Seconds()
	}
	t.study.checks = append(t.study.checks, c)
	return t.store.setJSON(checksKey, t.study.checks)
}

// completeChecks gives those that format 1 stored the fields that they lack.
func (s *Study) completeChecks() {
	for i := range s.checks {
		if c := &s.checks[i]; c.Config == nil {
			c.IsShown = c.Samples > 0
		}
	}
	for _, knob := range slices.Sorted(maps.Keys(s.further.Checks)) {
		c := check{Workers: -1, Comparison: s.further.Checks[knob]}
		if c.Samples > 0 {
			c.Knobs = []string{knob}
		}
		s.checks = append(s.checks, c)
	}
	s.further.Checks = nil
}

func (s *Study) concludeChecks() {
	if s.SameTraining = nil; s.checks == nil || s.Best == nil {
		return
	}
	same, reason := &SameTraining{}, check{}.reason()
	for _, c := range s.checks {
		same.Samples, same.Seconds = same.Samples+c.Samples, same.Seconds+c.Seconds
		same.Stream, reason = same.Stream || c.Stream, cmp.Or(c.Unchecked, reason)
	}
	same.Except = slices.DeleteFunc(s.ChangedKnobs(), isPromised)
	if len(same.Except) == 0 {
		same.Except = nil
	}
	s.SameTraining = same
	s.Withhold(s.unshownKnobs(s.Best.Config), reason)
	if same.Checked = same.Samples > 0 && !s.IsWithheld(); !same.Checked {
		same.Reason = reason
	}
}
