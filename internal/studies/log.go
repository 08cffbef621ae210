package studies

import (
	"maps"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// A Log holds what a study has measured beside its trials.
type Log struct {
	Checks   []equivalence.Check
	Stages   Stages
	Extra    Extra
	Profiled Profiled
}

// Stages holds the probes of the step alone and of the loader alone, and how far the study has come.
type Stages struct {
	// ModelSettled says that the supply model saw nothing more that was worth a probe.
	ModelSettled bool `json:"model_settled,omitempty"`
	// Ceiling is the step on a cached batch, or nil. Its rate is 0 if it failed or ran out of time, as theirs may be.
	Ceiling  *supply.Probe  `json:"ceiling,omitempty"`
	Supplies []supply.Probe `json:"supplies,omitempty"`
	// Winner is set if all its probes, and all the baseline's, are to confirm it.
	Winner probe.Config `json:"winner,omitempty"`
	// Fed says that there was nothing to search for.
	Fed bool `json:"fed,omitempty"`
	// EndSeconds is the study's age after the latest probe or check that is no trial.
	EndSeconds float64 `json:"end_seconds,omitempty"`
}

// Extra holds what is known of single knobs.
type Extra struct {
	Tests []ABTest `json:"tryouts,omitempty"`
	// Checks is how format 1 stored the comparison of each added knob.
	Checks map[string]probe.Comparison `json:"checks,omitempty"`
	// Probes are those after the confirmation, for the contributions and the suggestions.
	Probes []supply.Probe `json:"probes,omitempty"`
	Cache  CacheProbes    `json:"cache,omitzero"`
}

// Profiled is what the probes of the diagnosis found.
type Profiled struct {
	Config  probe.Config   `json:"config"`
	Profile *probe.Profile `json:"profile,omitempty"`
	// Ceiling is the step's rate on a cached batch.
	Ceiling float64 `json:"ceiling,omitempty"`
	// CopiedBytes is the most that a worker has copied of the memory that it was forked with.
	CopiedBytes int64 `json:"copied_bytes,omitempty"`
	// Persists says that the workers of a live job last from one epoch to the next.
	Persists bool `json:"-"`
}

// parts returns each under the key of its system attribute.
func (l *Log) parts() map[string]any {
	return map[string]any{checksKey: &l.Checks, stagesKey: &l.Stages, extraKey: &l.Extra, profileKey: &l.Profiled}
}

// completeChecks gives those that format 1 stored the fields that they lack.
func (l *Log) completeChecks() {
	for i := range l.Checks {
		if c := &l.Checks[i]; c.Config == nil {
			c.IsShown = c.Samples > 0
		}
	}
	for _, knob := range slices.Sorted(maps.Keys(l.Extra.Checks)) {
		c := equivalence.Check{Workers: -1, Comparison: l.Extra.Checks[knob]}
		if c.Samples > 0 {
			c.Knobs = []string{knob}
		}
		l.Checks = append(l.Checks, c)
	}
	l.Extra.Checks = nil
}
