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
func Repeat(ctx context.Context, objective Objective, request Request, budget, startTimeout time.Duration) ([]Measurement, error) {
	return RepeatWithin(ctx, objective, request, budget, startTimeout, 0)
}

// RepeatWithin is Repeat under a Plan's MaxMemory.
func RepeatWithin(ctx context.Context, objective Objective, request Request, budget, startTimeout time.Duration, maxMemory int64) ([]Measurement, error) {
	const repeats = 3
	now := ClockOf(objective)
	var probes []Measurement
	var deadline time.Duration
	for len(probes) < repeats {
		plan := ReportPlan(budget / (2 * repeats))
		plan.MaxMemory, plan.Fill, plan.IdlePatience = maxMemory, len(probes) == 0, 10*time.Second
		began := now()
		if plan.Limit = deadline - began; len(probes) == 0 {
			plan.Limit, plan.LimitFromFirstBatch, plan.StartPatience = budget, true, startTimeout
		} else if first := probes[0]; plan.Limit.Seconds() < first.FactorySeconds+first.FirstBatchSeconds+first.WindowSeconds {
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
		m.Batches = nil
		probes = append(probes, m)
		request.Seed++
	}
	return probes, nil
}
