package probe

import (
	"context"
	"errors"
	"time"
)

// UsualWindow is what a ReportPlan measures of a steady loader.
const UsualWindow = 1500 * time.Millisecond

const reportPrecision = 0.02

// ReportPlan returns the plan for a figure that is reported, when about window
// can be spent on it.
func ReportPlan(window time.Duration) Plan {
	window = min(window, 4*UsualWindow)
	return Plan{MinWindow: min(window, UsualWindow), MaxWindow: window, Precision: reportPrecision, Thorough: true}
}

// Repeat probes one configuration three times, or as often as fits in budget,
// which counts from the first batch.
func Repeat(
	ctx context.Context, objective Objective, request Request, budget, startTimeout time.Duration,
) ([]Measurement, error) {
	return RepeatWithin(ctx, objective, request, budget, startTimeout, Plan{})
}

// RepeatWithin is Repeat under the MaxMemory of limits, and its MaxRequests for all the probes together.
func RepeatWithin(
	ctx context.Context, objective Objective, request Request, budget, startTimeout time.Duration, limits Plan,
) ([]Measurement, error) {
	const repeats = 3
	now := ClockOf(objective)
	var probes []Measurement
	var deadline time.Duration
	var requests int64
	for len(probes) < repeats {
		plan := ReportPlan(budget / (2 * repeats))
		plan.MaxMemory, plan.Fill, plan.IdlePatience = limits.MaxMemory, len(probes) == 0, 10*time.Second
		if limits.MaxRequests > 0 {
			if plan.MaxRequests = (limits.MaxRequests - requests) / int64(repeats-len(probes)); plan.MaxRequests <=
				0 && len(probes) > 0 {
				break
			}
			plan.MaxRequests = max(1, plan.MaxRequests)
		}
		began := now()
		if plan.Limit = deadline - began; len(probes) == 0 {
			plan.Limit, plan.LimitFromFirstBatch, plan.StartPatience = budget, true, startTimeout
		} else if first := probes[0]; plan.Limit.Seconds() < first.FactorySeconds+first.FirstBatchSeconds+
			first.WindowSeconds {
			break
		}
		m, err := Measure(ctx, objective, request, plan)
		if len(probes) > 0 && errors.Is(err, ErrOutOfTime) {
			break
		}
		if err != nil {
			return nil, err
		}
		if len(probes) == 0 {
			deadline = began + m.StartUp + budget
		}
		m.Batches, requests = nil, requests+m.Traffic.Requests
		probes = append(probes, m)
		request.Seed++
	}
	return probes, nil
}
