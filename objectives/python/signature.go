package python

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// A Signature holds the keyword parameters of a factory.
type Signature struct {
	Parameters []string `json:"parameters"`
	Required   []string `json:"required"`
	// Defaults holds the defaults that are numbers, booleans, strings or None.
	Defaults probe.Config `json:"defaults"`
	// Texts names the parameters whose annotation or default is a string.
	Texts []string `json:"texts"`
	// TakesAny says that the factory has **kwargs.
	TakesAny bool `json:"takes_any"`
	// HasStep says that the factory brings a training step.
	HasStep bool `json:"has_step"`
}

func isPlace(name string) bool { return name == "rank" || name == "world_size" }

// parameter returns the name under which the factory takes a knob, and whether it names it.
func (s Signature) parameter(knob string) (string, bool) {
	argument := cmp.Or(probe.TraitsOf(knob).Argument, knob)
	if !slices.Contains(s.Parameters, argument) && slices.Contains(s.Parameters, knob) {
		return knob, true
	}
	return argument, slices.Contains(s.Parameters, argument)
}

// leavesToAgent reports whether a knob is set on the loader that the factory returns.
func (s Signature) leavesToAgent(knob string) bool {
	_, named := s.parameter(knob)
	traits := probe.TraitsOf(knob)
	return traits.Extra != nil && !named && (traits.IsAdded() || !s.TakesAny)
}

// Knobs returns the knobs to search: the standard ones that the factory names,
// and those asked for. They are in defaults if they have one, and else in unset.
func (s Signature) Knobs(asked []string) (defaults probe.Config, unset []string, err error) {
	defaults = probe.Config{}
	missing := slices.DeleteFunc(slices.Clone(s.Required), isPlace)
	all := slices.SortedFunc(slices.Values(append(probe.StandardKnobs(), asked...)), probe.CompareKnobs)
	for _, knob := range slices.Compact(all) {
		name, named := s.parameter(knob)
		wanted := slices.Contains(asked, knob)
		if isPlace(knob) {
			return nil, nil, fmt.Errorf("%s is never searched; --ranks sets it", knob)
		}
		if s.leavesToAgent(knob) {
			defaults[knob] = probe.TraitsOf(knob).Extra.Off
			continue
		}
		if wanted && !named && !s.TakesAny {
			return nil, nil,
				fmt.Errorf("the factory has no parameter %q (it takes %v); add one, or leave that knob out", name,
					s.Parameters)
		}
		value, plain := s.Defaults[name]
		_, isCount := value.(int)
		traits := probe.TraitsOf(knob)
		required := slices.Contains(s.Required, name)
		switch {
		case isCount, plain && !traits.IsCount():
			defaults[knob] = value
		case traits.Default != nil && (required || plain && value == nil):
			defaults[knob] = traits.Default
		case wanted || required:
			unset = append(unset, knob)
		}
		missing = slices.DeleteFunc(missing, func(other string) bool { return other == name })
	}
	if len(missing) > 0 {
		return nil, nil,
			fmt.Errorf("the factory needs a value for %q; give it a default, or pass --param %[1]s=VALUE", missing[0])
	}
	return defaults, unset, nil
}

// arguments turns a configuration into the factory's keyword arguments. Without workers,
// those that need them get the one value that PyTorch then accepts, whether they are knobs or not.
func (s Signature) arguments(config probe.Config) probe.Config {
	arguments := probe.Config{}
	for knob, value := range config {
		name, _ := s.parameter(knob)
		if s.leavesToAgent(knob) {
			name = "." + knob // which no parameter can be called
		}
		arguments[name] = value
	}
	for _, knob := range probe.KnownKnobs() {
		name, named := s.parameter(knob.Name)
		_, given := arguments[name]
		switch {
		case !config.InProcess() || !knob.NeedsWorkers || !named && !given:
		case knob.CommonName && s.Defaults[name] != knob.Unset: // it may be no argument of DataLoader
		case name == knob.Argument:
			arguments[name] = knob.Unset
		case !slices.Contains(s.Required, name):
			delete(arguments, name)
		}
	}
	return arguments
}
