package studies

import (
	"maps"

	"github.com/feedtune/feedtune/probe"
)

// An ABTest compares the same settings Without a knob and With it. Its verdict holds for the rest of the study.
type ABTest struct {
	Knob    string       `json:"knob"`
	Without probe.Config `json:"without"`
	With    probe.Config `json:"with"`
	// Rival is the best rate with any workers before it, which it must not fall short of.
	Rival float64 `json:"rival"`
	// IsWidened says that it has begun again with more workers.
	IsWidened bool `json:"is_widened,omitempty"`
	HasEnded  bool `json:"has_ended,omitempty"`
	IsKept    bool `json:"is_kept,omitempty"`
}

// WithKept gives a configuration the knobs that were kept, and none that was tried and dropped.
func (s *Study) WithKept(config probe.Config) probe.Config {
	config = maps.Clone(config)
	for _, test := range s.Extra.Tests {
		_, hadKnob := test.Without[test.Knob]
		switch {
		case config == nil:
		case test.IsKept && !s.Evidence().FailsKnob(test.Knob) && !config.IsIdle(test.Knob):
			config[test.Knob] = test.With[test.Knob]
		case hadKnob:
			config[test.Knob] = test.Without[test.Knob]
		default:
			delete(config, test.Knob)
		}
	}
	return config
}

// HasKept reports whether a configuration has just those, so that its rate still says something to the search.
func (s *Study) HasKept(config probe.Config) bool { return s.WithKept(config).Same(config) }

// TestOf returns the A/B test of a knob, or nil.
func (s *Study) TestOf(knob string) *ABTest {
	for i, test := range s.Extra.Tests {
		if test.Knob == knob {
			return &s.Extra.Tests[i]
		}
	}
	return nil
}
