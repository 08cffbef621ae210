package target

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// hookVariables carry the agent into the user's Python.
var hookVariables = []string{"PATH", "PYTHONPATH", "BASH_ENV"}

func (r Request) checkVariables() error {
	if r.Variables != nil && r.Factory == "" && r.Command == nil {
		return errors.New(
			"--env is for a factory, a script or a program, which run in a process of their own; leave it out")
	}
	for _, name := range r.Variables {
		present := name + "=" + os.Getenv(name)
		switch {
		case slices.Contains(hookVariables, name) || strings.HasPrefix(name, "_FEEDTUNE"):
			return fmt.Errorf("feedtune sets %s itself, so --env cannot search it; make a study for each value", name)
		case slices.ContainsFunc(probe.KnownKnobs(), func(knob probe.Traits) bool { return knob.Name == name }):
			return fmt.Errorf("--env %s has the name of a knob; search that with %s", name, FlagOf(name))
		case redact.Text(present) != present:
			return fmt.Errorf("the present value of %s looks like a secret, and a knob's baseline is stored and "+
				"shown; leave out --env %[1]s", name)
		}
	}
	return nil
}

// takeVariables removes their specs, and returns them as knobs with the values that they have now.
// That value is among several too, since keeping it is an answer.
func takeVariables(names []string, specs map[string]studies.Spec) (space studies.Space, present probe.Config) {
	present = probe.Config{}
	for _, name := range names {
		values := specs[name].AsText().Values()
		delete(specs, name)
		present[name] = nil
		if text, isSet := os.LookupEnv(name); isSet {
			present[name] = text
			if i := slices.IndexFunc(values, func(value any) bool { return probe.Text(value) == text }); i >= 0 {
				present[name] = values[i]
			}
		}
		if len(values) > 1 && !slices.Contains(values, present[name]) {
			values = append(values, present[name])
		}
		space = append(space, studies.Knob{Name: name, Values: values})
	}
	return space, present
}
