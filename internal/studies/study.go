// Package studies is the record of a study: its definition, its probes, and the figures that follow from them.
package studies

import (
	"maps"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/probe"
)

// A Study is a definition, its trials, and the figures that follow from them.
type Study struct {
	Name string `json:"study"`
	// Seconds is the time taken, over all resumes and with the start of the process.
	Seconds float64 `json:"seconds"`
	// GainConfirmed says that the whole 95% interval of Gain lies above 1.
	GainConfirmed bool `json:"gain_confirmed"`
	// Best is nil while there is no answer.
	Best     *probe.Summary `json:"best"`
	Baseline *probe.Summary `json:"baseline"`
	// Gain is nil unless Best differs from the baseline and both were probed afresh.
	Gain *abtest.Gain `json:"gain"`
	// PaybackSeconds is how long the job must run with Best to win back Seconds.
	PaybackSeconds float64         `json:"payback_seconds,omitempty"`
	Warnings       []probe.Warning `json:"warnings"`
	Traffic        probe.Traffic   `json:"traffic,omitzero"`
	// SameTraining is nil where the target shows no samples, and in a study from before there was this check.
	SameTraining *SameTraining `json:"same_training,omitempty"`
	// Fed is nil unless the study ended because the job's own settings keep its step fed.
	Fed *Fed `json:"fed,omitempty"`
	// BudgetNeeded is set, in seconds, where the study cannot tell: it has no intervals, or one is wider than
	// WidestShown.
	BudgetNeeded float64 `json:"budget_needed_seconds,omitempty"`
	// WholeJob is nil unless the target is a script that spends a noticeable time outside its training steps.
	WholeJob *WholeJob `json:"whole_job,omitempty"`
	// Cache is nil unless the answer still waits for data, and a probe found work that the cache can keep.
	Cache *Cache `json:"repeated_work,omitempty"`
	// Live is nil unless the job was tuned while it ran.
	Live *Live `json:"live,omitempty"`
	// SlowestNode is nil unless the job has several.
	SlowestNode *SlowestNode `json:"slowest_node,omitempty"`
	// Diagnosis is nil while there is no answer.
	Diagnosis *Diagnosis `json:"diagnosis"`
	// Contributions is set for a confirmed gain from several knobs, the largest first.
	Contributions []Contribution `json:"contributions,omitempty"`
	Suggestions   []Suggestion   `json:"suggestions,omitempty"`
	// Soak is nil unless Best was soaked.
	Soak *probe.Soak `json:"soak,omitempty"`
	// Finished is false for a study that is running, or that a resume would go on with.
	Finished bool `json:"finished"`
	Definition
	Versions map[string]string `json:"versions,omitempty"`
	Trials   []Trial           `json:"trials"`

	Log `json:"-"`
}

// An Overview is what a list shows of a study.
type Overview struct {
	Study         string         `json:"study"`
	Target        string         `json:"target"`
	Created       time.Time      `json:"created"`
	Finished      bool           `json:"finished"`
	TrialCount    int            `json:"trial_count"`
	Seconds       float64        `json:"seconds"`
	GainConfirmed bool           `json:"gain_confirmed"`
	Gain          *abtest.Gain   `json:"gain"`
	Best          *probe.Summary `json:"best"`
	// IsLive says that the job was tuned while it ran.
	IsLive bool `json:"live,omitempty"`
}

// Overview returns the study without its trials.
func (s *Study) Overview() Overview {
	return Overview{
		s.Name, s.Target, s.Created, s.Finished, len(s.Trials), s.Seconds, s.GainConfirmed, s.Gain, s.Best,
		s.Live != nil,
	}
}

// Summarize returns nil if config has no usable probe in that phase.
func (s *Study) Summarize(config probe.Config, phase string) *probe.Summary {
	probes := s.ProbesOf(config, phase)
	if len(probes) == 0 {
		return nil
	}
	summary := probe.Summarize(config, probes)
	return &summary
}

// BaselineAllowed reports whether the baseline could be the answer: it lies in the space, runs, and keeps the limits.
func (s *Study) BaselineAllowed() bool {
	return s.Space.Grid(s.Defaults).Contains(s.Defaults) && !s.IsRuledOut(s.Defaults)
}

// IsRuledOut reports whether a trial has shown that a configuration cannot be the answer.
func (s *Study) IsRuledOut(config probe.Config) bool {
	return slices.ContainsFunc(s.RuledOut(), func(t Trial) bool { return t.Config.Same(config) })
}

// ComparesWith reports whether there is a baseline that differs from winner and has not failed.
func (s *Study) ComparesWith(winner probe.Config) bool {
	return !winner.Same(s.Defaults) && s.BaselineFailure() == nil
}

// BaselineFailure returns why the baseline did not run, or nil.
func (s *Study) BaselineFailure() *probe.Failure {
	for _, trial := range s.RuledOut() {
		if trial.Error != nil && trial.Config.Same(s.Defaults) {
			return trial.Error
		}
	}
	return nil
}

// ChangedKnobs returns those in which the answer differs from the baseline.
func (s *Study) ChangedKnobs() []string {
	return slices.DeleteFunc(s.Best.Config.Names(), func(knob string) bool {
		return s.Best.Config[knob] == s.Defaults.Value(knob) || s.Best.Config.IsIdle(knob)
	})
}

// KnobNames returns those of the space, and the extra ones that a trial had.
func (s *Study) KnobNames() []string {
	all := probe.Config{}
	maps.Copy(all, s.Defaults)
	for _, trial := range s.Trials {
		maps.Copy(all, trial.Config)
	}
	return all.Names()
}

// AnyTrial reports whether a trial has that property.
func (s *Study) AnyTrial(has func(Trial) bool) bool { return slices.ContainsFunc(s.Trials, has) }

// Offers reports whether the loader takes an extra knob.
func (s *Study) Offers(knob string) bool {
	return s.AnyTrial(func(trial Trial) bool { return slices.Contains(trial.Symptoms.Offers, knob) })
}

// MostTensors returns the most that a worker has sent in one batch.
func (s *Study) MostTensors() (most int) {
	for _, trial := range s.Trials {
		most = max(most, trial.BatchTensors)
	}
	return most
}

// NeedsSoak reports whether the study lacks a soak of that length for its present answer.
func (s *Study) NeedsSoak(length time.Duration) bool {
	n := len(s.Trials)
	return length > 0 && !slices.ContainsFunc(s.Trials, func(t Trial) bool {
		return t.Soak != nil && t.Soak.Seconds >= length.Seconds() && t.Config.Same(s.Trials[n-1].Leader)
	})
}

// LastSoak returns the latest soak, even one whose configuration was then given up.
func (s *Study) LastSoak() *Trial {
	for _, trial := range slices.Backward(s.Trials) {
		if trial.Phase == PhaseSoak {
			return &trial
		}
	}
	return nil
}

// TrafficOf sums that of the trials.
func TrafficOf(trials []Trial) (total probe.Traffic) {
	for _, trial := range trials {
		total = total.Add(trial.Traffic)
	}
	return total
}
