package python

import (
	"context"

	"github.com/feedtune/feedtune/probe"
)

// Compare implements probe.Comparer.
func (o *Objective) Compare(ctx context.Context, request probe.Request, plan probe.Plan) (probe.Comparison, error) {
	return o.client.Compare(ctx, request, plan)
}

// Compare implements probe.Comparer, on the dataset as it was before the script's first batch.
func (s *Script) Compare(ctx context.Context, request probe.Request, plan probe.Plan) (probe.Comparison, error) {
	return s.client.Compare(ctx, request, plan)
}
