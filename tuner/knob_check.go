package tuner

import (
	"cmp"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// knobCheckShare is the most of the budget that the check of one added knob takes.
const knobCheckShare = 0.15

// knobFault is what a difference under an added knob means.
func knobFault(knob string) fault {
	if knob == probe.FetchThreads {
		return fault{
			code: SharedState, knob: knob, mend: faults["thread_count"].mend,
			cause: "with fetch_threads the dataset delivers other samples than the indices ask for, or raises, as it does when threads share a file, a connection or an attribute",
		}
	}
	return fault{code: KnobChangesSamples, knob: knob, cause: "the samples are not exactly the same with " + knob, mend: "If so small a change is fine, " + probe.TraitsOf(knob).Further.ByHand}
}

func (s *Study) failsKnobCheck(knob string) bool { return len(s.further.Checks[knob].Faults) > 0 }

func (s *Study) offers(knob string) bool {
	return slices.ContainsFunc(s.Trials, func(trial Trial) bool { return slices.Contains(trial.Signs.Offers, knob) })
}

// checkKnobs returns the check that an added knob still needs, which is in the space or has been kept, or nil.
func (t *Tuner) checkKnobs() *step {
	s := t.study
	wanted := s.withKept(withValue(s.Defaults, probe.Workers, 1))
	for _, knob := range s.Space {
		if value := s.farthestValue(knob); value != nil {
			wanted[knob.Name] = value
		}
	}
	for _, knob := range probe.FurtherKnobs() {
		_, isChecked := s.further.Checks[knob.Name]
		limit := min(seconds(knobCheckShare*t.options.Budget.Seconds()), t.left()/3)
		if !t.checks() || t.options.MaxRequests > 0 || limit < leastCheckTime || isChecked || !knob.IsAdded() || !s.offers(knob.Name) || wanted.Value(knob.Name) == knob.Further.Off {
			continue
		}
		config := withValue(s.Defaults, knob.Name, wanted[knob.Name])
		if config.IsIdle(knob.Name) {
			config[probe.Workers] = 1
		}
		proposal := t.proposalOf(PhaseCheck, config, probe.Plan{Limit: limit, StartPatience: t.options.StartTimeout})
		proposal.Request.Against, proposal.Request.Knob = s.Defaults, knob.Name
		return &step{Proposal: proposal}
	}
	return nil
}

func (t *Tuner) recordKnobCheck(knob string, measurement probe.Measurement) error {
	if t.study.further.Checks == nil {
		t.study.further.Checks = map[string]probe.Comparison{}
	}
	t.study.further.Checks[knob] = *cmp.Or(measurement.Comparison, &probe.Comparison{})
	t.observe()
	return t.storeFurther()
}

// isCovered reports whether a change of the knob has passed a check of the same training.
func (s *Study) isCovered(knob string) bool {
	if traits := probe.TraitsOf(knob); !traits.IsAdded() {
		return traits.IsTransport()
	}
	return s.further.Checks[knob].Samples > 0
}

// differsOnlyInAdded reports whether the checks of those knobs are all that a configuration needs.
func (s *Study) differsOnlyInAdded(config probe.Config) bool {
	added := slices.DeleteFunc(config.Names(), func(knob string) bool { return !probe.TraitsOf(knob).IsAdded() })
	return config.Without(added...).Same(s.Defaults.Without(added...))
}
