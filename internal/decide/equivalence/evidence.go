// Package equivalence decides, from a study's checks, which settings keep the training the same.
package equivalence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/probe"
)

// The codes of the warnings on settings that would change the samples.
const (
	DuplicateSamples   = "duplicate_samples"
	UnshardedStream    = "unsharded_stream"
	TooFewShards       = "too_few_shards"
	SharedState        = "shared_state"
	RepeatedDraws      = "repeated_draws"
	ChangedInPlace     = "changed_in_place"
	DatasetChanges     = "dataset_changes"
	WorkerDependent    = "worker_dependent"
	KnobChangesSamples = "knob_changes_samples"
	Unchecked          = "unchecked"
	UnknownClass       = "unknown_class"
)

// A Check is what one probe has shown of the same training. A Final one is no probe, and was asked of a winner.
type Check struct {
	Config  probe.Config `json:"config"`
	Workers int          `json:"workers"`
	Final   bool         `json:"final"`
	Seconds float64      `json:"seconds"`
	probe.Comparison
}

// Evidence is all that is known of whether other settings deliver the samples that Own does.
type Evidence struct {
	Own    probe.Config
	Checks []Check
	// RanAlone says that Own has run, and has no workers. OwnRepeats says that its workers repeat each other.
	RanAlone, OwnRepeats bool
	IsUnknownClass       bool
}

// Judge turns a comparison of config with the user's own settings into warnings. It
// also reports whether config has one of the faults, or would change what the job sees.
func Judge(own, config probe.Config, comparison probe.Comparison) (warnings []probe.Warning, fails bool) {
	comparison.EpochsUnseen = false
	e := Evidence{Own: own, Checks: []Check{{Workers: config.Int(probe.Workers), Comparison: comparison}}}
	for _, f := range e.Faults() {
		if !slices.ContainsFunc(warnings, func(w probe.Warning) bool { return w.Code == f.Code }) {
			warnings = append(warnings, probe.Warning{Code: f.Code, Message: e.CausesOf(f.Code) + ". " + f.Fix})
		}
		fails = fails || e.RulesOut(f, config) || e.Has(f, config)
	}
	return warnings, fails
}

// Any reports whether a check has that property.
func (e Evidence) Any(has func(Check) bool) bool { return slices.ContainsFunc(e.Checks, has) }

func (e Evidence) modeOf(config probe.Config) workerMode {
	persistent, isKnob := config[probe.PersistentWorkers].(bool)
	if !isKnob {
		persistent = e.Any(func(c Check) bool { return c.Workers > 0 && c.Persistent })
	}
	return workerMode{
		config.Int(probe.Workers), persistent && !config.InProcess(),
		config.Int(probe.ReadThreads), config.Int(probe.Prefetch),
	}
}

// RestartsWorkers reports whether each epoch has new copies of the dataset under a configuration.
func (e Evidence) RestartsWorkers(config probe.Config) bool { return e.modeOf(config).fresh() }

// Faults returns those of all checks, each once.
func (e Evidence) Faults() (found []Fault) {
	var names []string
	for _, c := range e.Checks {
		for _, name := range c.Faults {
			if name == "unsplit" && e.OwnRepeats {
				name = "unsharded"
			}
			if f, known := faults[name]; known && !slices.Contains(names, name) && (!f.doubtful || e.RanAlone) {
				if subject := c.Subjects[name]; subject != "" {
					f.cause += " (" + subject + ")"
				}
				if _, isAsked := e.Own[f.knob]; f.knob == probe.FetchThreads && !isAsked { // it is only not suggested
					f.IsQuiet = true
				}
				names, found = append(names, name), append(found, f)
			}
		}
	}
	if i := slices.IndexFunc(e.Checks, e.hasGivenUp); i >= 0 {
		f := Fault{
			Code: Unchecked, Fix: "Fix that, or give a larger --budget; `feedtune check` looks closer",
			cause:   "it was not shown that other settings keep the samples, since " + Reason(e.Checks[i:i+1]),
			covers:  func(config probe.Config) bool { return e.Unshown(config) != nil },
			IsQuiet: found != nil,
		}
		if e.IsUnknownClass {
			f.Code, f.Fix = UnknownClass, "To tune it, use a DataLoader in its place"
		}
		found = append(found, f)
	}
	if e.areEpochsUnseen() {
		found = append(found, Fault{
			Code: Unchecked, IsQuiet: true, Fix: "Give a --budget in which an epoch ends",
			cause: "no probe met the end of an epoch, where the loop may change the dataset unseen by " +
				"persistent workers",
			alters: func(own, m workerMode) bool { return m.persistent != own.persistent && !m.inProcess() },
		})
	}
	return found
}

// Reason says why the checks have left something open.
func Reason(checks []Check) string {
	reason := "the study ended before they were compared"
	for _, c := range checks {
		reason = cmp.Or(c.Unchecked, reason)
	}
	return reason
}

func (e Evidence) hasGivenUp(c Check) bool {
	return c.Final && c.Config != nil && e.Unshown(c.Config) != nil
}

// areEpochsUnseen goes by the latest check, since the loop may be seen at any time.
func (e Evidence) areEpochsUnseen() bool {
	for _, c := range slices.Backward(e.Checks) {
		if c.IsShown {
			return c.EpochsUnseen
		}
	}
	return false
}

// RulesOut reports whether a fault keeps a configuration from being the answer.
func (e Evidence) RulesOut(f Fault, config probe.Config) bool {
	switch {
	case f.knob != "":
		return config.Value(f.knob) != e.Own.Value(f.knob) && !config.IsIdle(f.knob)
	case f.covers != nil:
		return f.covers(config)
	case f.alters == nil:
		return e.Has(f, config)
	}
	return f.alters(e.modeOf(e.Own), e.modeOf(config))
}

// Has reports whether a configuration has the fault itself.
func (e Evidence) Has(f Fault, config probe.Config) bool {
	return f.strikes != nil && f.strikes(e.modeOf(config))
}

// FaultAgainst returns a fault that rules a configuration out, or nil.
func (e Evidence) FaultAgainst(config probe.Config) *Fault {
	for _, f := range e.Faults() {
		if e.RulesOut(f, config) {
			return &f
		}
	}
	return nil
}

// CausesOf joins those of the faults with one code.
func (e Evidence) CausesOf(code string) string {
	var causes []string
	for _, f := range e.Faults() {
		if f.Code == code {
			causes = append(causes, f.cause)
		}
	}
	return strings.Join(causes, "; and ")
}

// Unshown returns the knobs in which config differs from the user's own settings, without a check to cover that.
func (e Evidence) Unshown(config probe.Config) (knobs []string) {
	showsWorkers := func(c Check) bool {
		threads, hasThreads := c.Config[probe.ReadThreads]
		isAlike := c.Workers == config.Int(probe.Workers) && (!hasThreads || threads == config[probe.ReadThreads])
		return c.IsShown && (c.AnyWorkers || isAlike)
	}
	for _, knob := range config.Names() {
		isShown := true
		switch {
		case config[knob] == e.Own.Value(knob) || config.IsIdle(knob):
		case knob == probe.ReadAheadFiles: // each copy is checked as it is opened
		case probe.TraitsOf(knob).IsAdded():
			isShown = e.Any(func(c Check) bool { return slices.Contains(c.Knobs, knob) })
		case knob == probe.Workers || knob == probe.ReadThreads || knob == probe.PersistentWorkers:
			isShown = e.Any(showsWorkers)
		}
		if !isShown {
			knobs = append(knobs, knob)
		}
	}
	return knobs
}

// FailsKnob reports whether an added knob was found to change the samples.
func (e Evidence) FailsKnob(knob string) bool {
	return e.Any(func(c Check) bool { return slices.Contains(c.Faults, knob) })
}

// IsPromised reports whether the promise of the same training covers a knob.
func IsPromised(knob string) bool {
	traits := probe.TraitsOf(knob)
	return traits.IsTransport() || traits.IsAdded()
}
