package studies

import (
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// The states of a Trial.
const (
	Complete = "complete"
	// Pruned is a probe that was cut short: a clear loser, or out of time.
	Pruned = "pruned"
	Failed = "failed"
)

// What a probe is for.
const (
	PhaseBaseline = "baseline"
	PhaseSearch   = "search"
	// PhaseConfirm holds the fresh probes from which the reported figures come.
	PhaseConfirm = "confirm"
	// PhaseAudit shows whether the data repeats with one worker too.
	PhaseAudit = "audit"
	// PhaseCheck holds the comparisons of samples, which go to probe.Compare and are no trials.
	PhaseCheck = "check"
	// PhaseStage holds the probes of the step alone and of the loader alone. They are no trials, since no job runs at
	// their rates.
	PhaseStage = "stage"
	// PhaseDiagnosis holds the probes that look for the bottleneck. They are no trials, so that no reported rate pays
	// for them.
	PhaseDiagnosis = "diagnosis"
	PhaseSoak      = "soak"
)

// A Trial is one finished probe. Its rate is 0 if it gave none.
type Trial struct {
	Config probe.Config `json:"config"`
	State  string       `json:"state"`
	Phase  string       `json:"phase"`
	// Failure is the code of Error, or nil.
	Failure *string        `json:"failure"`
	Error   *probe.Failure `json:"error,omitempty"`
	// Seconds is what the trial took, and EndSeconds the study's age at its end.
	Seconds    float64 `json:"seconds"`
	EndSeconds float64 `json:"end_seconds"`
	// Leader would be the answer had the study stopped here.
	Leader probe.Config `json:"leader"`
	// Repeats is how often the confirmation set out to probe each configuration.
	Repeats int `json:"repeats,omitempty"`
	// Disturbed says that another job took cores, so that the probe was repeated.
	Disturbed bool `json:"disturbed,omitempty"`
	// Rough says that a probe of the confirmation ended before a whole cycle of the loader, and so confirms nothing.
	Rough bool `json:"rough,omitempty"`
	// Reopens says that this probe of the confirmation met stragglers that the search had missed. The search
	// then goes on, and the confirmation starts afresh.
	Reopens bool `json:"reopens,omitempty"`
	// Repeated says that the server refused this probe, and that it got another chance after a pause.
	Repeated bool `json:"repeated,omitempty"`
	// OverLimit names the limits that keep this configuration from being the answer.
	OverLimit []string `json:"over_limit,omitempty"`
	// Wrong is the code of the warning on a configuration that would change the samples, and is never the answer.
	Wrong string `json:"wrong,omitempty"`
	probe.Measurement
}

// Usable reports whether its rate counts.
func (t Trial) Usable() bool { return t.Rate > 0 && !t.Disturbed && !t.Rough && t.Phase != PhaseAudit }

// RulesOut reports whether it keeps its configuration from being the answer.
func (t Trial) RulesOut() bool {
	return t.Phase != PhaseAudit && (t.State == Failed && !t.Repeated || len(t.OverLimit) > 0 || t.Wrong != "")
}

// Troubled reports whether the trial failed, broke a limit, or was fast but wrong.
func (t Trial) Troubled() bool { return t.Trouble() != "" }

// Trouble returns the code of the trial's failure, the first limit that it broke, or its Wrong.
func (t Trial) Trouble() string {
	if t.Error != nil {
		return t.Error.Code
	}
	if len(t.OverLimit) > 0 {
		return t.OverLimit[0]
	}
	return t.Wrong
}

// FixedAt returns where the baseline first ran. What failed before does not count, since the user has fixed it.
func FixedAt(trials []Trial) int {
	return max(0, slices.IndexFunc(trials, func(t Trial) bool { return t.Phase == PhaseBaseline && t.Usable() }))
}

// RuledOut returns the trials whose configurations cannot be the answer.
func (s *Study) RuledOut() (bad []Trial) {
	for _, trial := range s.Trials[FixedAt(s.Trials):] {
		if trial.RulesOut() {
			bad = append(bad, trial)
		}
	}
	return bad
}

// ProbesOf returns the usable measurements of config, in one phase or, with "", in all.
func (s *Study) ProbesOf(config probe.Config, phase string) (found []probe.Measurement) {
	trials := s.Trials
	if phase == PhaseConfirm {
		trials = SinceReopening(trials)
	}
	for _, trial := range trials {
		if trial.Usable() && (phase == "" || trial.Phase == phase) && trial.Config.Same(config) {
			found = append(found, trial.Measurement)
		}
	}
	return found
}
