package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// Compare implements probe.Comparer. It finds what any rank does, and is as sure as the least sure.
func (c *Client) Compare(ctx context.Context, request probe.Request, plan probe.Plan) (probe.Comparison, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, plan.Limit+plan.StartPatience, errors.New("the loader did not start in time"))
	defer cancel()
	if err := c.Start(ctx); err != nil {
		return probe.Comparison{}, err
	}
	c.ranks.Send(compare{reading: c.reading(request.Config, request.Seed), Own: c.arguments(request.Against), Seconds: plan.Limit.Seconds(), Knob: request.Knob})
	ranks, err := collect[probe.Comparison](ctx, c.ranks)
	if err != nil {
		return probe.Comparison{}, cmp.Or(c.fail(err), errors.New("the job ended"))
	}
	all := *ranks[0]
	for _, rank := range ranks[1:] {
		all.Samples, all.Unchecked = all.Samples+rank.Samples, cmp.Or(all.Unchecked, rank.Unchecked)
		all.Faults = append(all.Faults, rank.Faults...)
	}
	slices.Sort(all.Faults)
	all.Faults = slices.Compact(all.Faults)
	return all, nil
}
