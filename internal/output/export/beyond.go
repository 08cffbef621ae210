package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/probe"
)

// ownFormats hold every knob under feedtune's name for it.
var ownFormats = []string{"json", "yaml", "toml", "env"}

// beyondLoader returns the answer's knobs that no loader takes as an argument: variables, and those that the agent
// adds.
func beyondLoader(study *studies.Study) []string {
	return slices.DeleteFunc(study.Best.Config.Names(), func(knob string) bool {
		return !slices.Contains(study.Variables, knob) && !probe.TraitsOf(knob).IsAdded()
	})
}

// withinLoader returns the study without those in its answer.
func withinLoader(study *studies.Study) *studies.Study {
	rest, best := *study, *study.Best
	best.Config, rest.Best = best.Config.Without(beyondLoader(study)...), &best
	return &rest
}

// notesBeyondLoader says how to get each one that matters. format is "" for the user's own file.
func notesBeyondLoader(study *studies.Study, format string) (notes []string) {
	problem := "cannot be carried by this format"
	if slices.Contains(ownFormats, format) {
		problem = "is no argument of a loader"
	}
	for _, knob := range beyondLoader(study) {
		setting := probe.Config{knob: study.Best.Config[knob]}
		isVariable := slices.Contains(study.Variables, knob)
		if !slices.Contains(study.ChangedKnobs(), knob) || isVariable && format == "env" {
			continue
		}
		var ways []string
		if isVariable {
			ways = append(ways, "start the job with "+assignments(setting))
		} else {
			ways = append(ways, "apply it in Python with feedtune.load", probe.TraitsOf(knob).Extra.ByHand)
		}
		if target.ScriptOf(study.Settings) != nil {
			ways = slices.Insert(ways, 0, "use `feedtune run`")
		}
		notes = append(notes, fmt.Sprintf("%s %s; %s", setting, problem, strings.Join(ways, ", or ")))
	}
	return notes
}

// assignments writes variables for a shell.
func assignments(variables probe.Config) string {
	var words []string
	for _, name := range variables.Names() {
		words = append(words, name+"="+shell.Quote(probe.Text(variables[name])))
	}
	return strings.Join(words, " ")
}
