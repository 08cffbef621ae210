package check

import (
	"context"
	"strings"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/probe"
)

// comparisonsPerBudget bounds the comparison, which usually takes a few samples' time.
const comparisonsPerBudget = 3

// compare makes the audit that stands between a study and its answer.
func compare(ctx context.Context, options Options) outcome {
	if options.Objective == nil {
		return outcome{}
	}
	request := probe.Request{Config: options.Config, Against: options.Defaults, Seed: options.Seed}
	plan := probe.Plan{Limit: options.Budget / comparisonsPerBudget, StartPatience: options.Patience}
	// The next reading reports that ctx has ended.
	measurement, _ := probe.Compare(ctx, options.Objective, request, plan)
	return judgeComparison(*measurement.Comparison, options)
}

func judgeComparison(found probe.Comparison, options Options) outcome {
	before := options.Defaults
	if options.WorkersAssumed { // nobody asked for this change, so that it would alter the samples is only a warning
		before = options.Config
	}
	warnings, fails := equivalence.Judge(before, options.Config, found)
	_, ownFail := equivalence.Judge(options.Defaults, options.Defaults, found)
	var causes []string
	for _, warning := range warnings {
		causes = append(causes, warning.Code+": "+warning.Message)
	}
	switch text := strings.Join(causes, ". "); {
	case ownFail:
		return say(Fault, "your own settings have a fault. %s", text)
	case fails:
		return say(Fault, "%s", text)
	case causes != nil:
		return say(Warning, "%s", text)
	case !found.IsShown:
		return say(Unchecked, "%s", found.Unchecked)
	}
	return say(Passed, "%d samples were compared, and none depends on the workers", found.Samples)
}
