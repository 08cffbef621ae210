package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// Compare implements probe.Comparer.
func (c *Client) Compare(ctx context.Context, request probe.Request, plan probe.Plan) (probe.Comparison, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, plan.Limit+plan.StartPatience, errors.New("the loader stood still"))
	defer cancel()
	if err := c.Start(ctx); err != nil {
		return probe.Comparison{}, err
	}
	c.ranks.Send(compare{reading: c.reading(request), Own: c.arguments(request.Against), Seconds: plan.Limit.Seconds()})
	ranks, err := collect[compared](ctx, c.ranks)
	if err != nil {
		return probe.Comparison{}, cmp.Or(c.fail(err), errors.New("the job ended"))
	}
	var comparisons []probe.Comparison
	for _, rank := range ranks {
		comparisons = append(comparisons, rank.Comparison)
	}
	return overRanks(comparisons), nil
}

// overRanks finds what any rank does, and is as sure as the least sure.
func overRanks(ranks []probe.Comparison) probe.Comparison {
	all := ranks[0]
	for _, rank := range ranks[1:] {
		all.Samples, all.Unchecked = all.Samples+rank.Samples, cmp.Or(all.Unchecked, rank.Unchecked)
		all.IsShown, all.AnyWorkers = all.IsShown && rank.IsShown, all.AnyWorkers && rank.AnyWorkers
		all.EpochsUnseen = all.EpochsUnseen || rank.EpochsUnseen
		all.Knobs = slices.DeleteFunc(all.Knobs, func(knob string) bool { return !slices.Contains(rank.Knobs, knob) })
		all.Faults = append(all.Faults, rank.Faults...)
		maps.Copy(all.Subjects, rank.Subjects)
	}
	slices.Sort(all.Faults)
	all.Faults = slices.Compact(all.Faults)
	return all
}
