package studies

import (
	"maps"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/probe"
)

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
		if !equivalence.IsPromised(knob) {
			continue
		}
		delete(config, knob)
		if own, has := s.Defaults[knob]; has {
			config[knob] = own
		}
		same.Withheld, same.Reason, same.Config = append(same.Withheld, knob), reason, config
	}
}

// Evidence returns what the checks and the trials have shown of the same training.
func (s *Study) Evidence() equivalence.Evidence {
	e := equivalence.Evidence{Own: s.Defaults, Checks: s.Checks, IsUnknownClass: s.UnknownClass != ""}
	if first := slices.IndexFunc(s.Trials, Trial.Usable); first >= 0 && s.Trials[first].Config.Same(s.Defaults) {
		e.RanAlone, e.OwnRepeats = s.Defaults.InProcess(), duplicates(s.Trials, s.Trials[first])
	}
	return e
}

func (s *Study) concludeChecks() {
	if s.SameTraining = nil; s.Checks == nil || s.Best == nil {
		return
	}
	same, reason := &SameTraining{}, equivalence.Reason(s.Checks)
	for _, c := range s.Checks {
		same.Samples, same.Seconds, same.Stream = same.Samples+c.Samples, same.Seconds+c.Seconds, same.Stream ||
			c.Stream
	}
	if except := slices.DeleteFunc(s.ChangedKnobs(), equivalence.IsPromised); len(except) > 0 {
		same.Except = except
	}
	s.SameTraining = same
	s.Withhold(s.Evidence().Unshown(s.Best.Config), reason)
	if same.Checked = same.Samples > 0 && !s.IsWithheld(); !same.Checked {
		same.Reason = reason
	}
}
