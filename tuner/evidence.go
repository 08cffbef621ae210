package tuner

import (
	"context"
	"maps"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// The probes of the diagnosis get evidenceTime of a budget from leastBudgetForEvidence on, and a
	// profile alone half of each. Of a smaller budget they only get what the study leaves.
	evidenceTime, leastBudgetForEvidence = 4 * time.Second, time.Minute
	evidenceWindow                       = 1500 * time.Millisecond
)

// evidence is what the probes of the diagnosis found. They are no trials, so that no reported rate pays for them.
type evidence struct {
	Config  probe.Config   `json:"config"`
	Profile *probe.Profile `json:"profile,omitempty"`
	// Ceiling is the step's rate on a cached batch.
	Ceiling float64 `json:"ceiling,omitempty"`
}

func (r *run) abilities() probe.Abilities {
	if able, ok := r.objective.(probe.Diagnosable); ok && r.options.MaxRequests == 0 {
		return able.Abilities()
	}
	return probe.Abilities{}
}

// reserveForEvidence takes its time out of the budget.
func (r *run) reserveForEvidence() {
	switch abilities := r.abilities(); {
	case abilities.Profile && r.options.Budget >= leastBudgetForEvidence:
		r.reserved = evidenceTime
	case abilities.Profile && !abilities.Cached && r.options.Budget >= leastBudgetForEvidence/2:
		r.reserved = evidenceTime / 2
	}
	r.options.Budget -= r.reserved
}

// gatherEvidence leaves out a probe that fails or has no time. The diagnosis then says that it is weak.
func (r *run) gatherEvidence(ctx context.Context) error {
	abilities, found := r.abilities(), evidence{Config: r.leader()}
	if !abilities.Profile || !r.study.Finished || r.deadline == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	measure := func(request probe.Request, window time.Duration) probe.Measurement {
		plan := probe.Plan{MinWindow: window, MaxWindow: window, MaxMemory: r.study.Limits.MaxMemory(r.study.Host)}
		if plan.Limit = min(r.left()+r.reserved-cleanUpTime, 4*window+seconds(r.costs.overhead(found.Config))); plan.Limit < window {
			return probe.Measurement{}
		}
		request.Config, request.Step, request.Seed = maps.Clone(found.Config), r.study.Step, r.random(streamProbe).Uint64()
		m, _ := probe.Measure(ctx, r.objective, request, plan)
		return m
	}
	if abilities.Cached {
		found.Ceiling = measure(probe.Request{Cached: true}, evidenceWindow/2).Rate
	}
	found.Profile = measure(probe.Request{Profile: true}, evidenceWindow).Profile
	r.study.evidence = found
	return r.ledger.setJSON(evidenceKey, found)
}

// cleanUpTime is kept back for the workers of the last probe to stop.
const cleanUpTime = 300 * time.Millisecond
