package tuner

import (
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// The probes of the diagnosis get at least diagnosisTime of a budget from leastBudgetForDiagnosis on, and a
	// profile alone half of each. Of a smaller budget they only get what the study leaves.
	diagnosisTime, leastBudgetForDiagnosis = 4 * time.Second, time.Minute
	profileWindow                          = 1500 * time.Millisecond
	// cleanUpTime is kept back for the workers of the last probe to stop.
	cleanUpTime = 300 * time.Millisecond
)

// A profileResult is what the probes of the diagnosis found.
type profileResult struct {
	Config  probe.Config   `json:"config"`
	Profile *probe.Profile `json:"profile,omitempty"`
	// Ceiling is the step's rate on a cached batch.
	Ceiling float64 `json:"ceiling,omitempty"`
}

func (t *Tuner) abilities() probe.Abilities {
	if t.options.MaxRequests > 0 {
		return probe.Abilities{}
	}
	return t.subject.Abilities
}

// reserveForDiagnosis takes its time out of the budget.
func (t *Tuner) reserveForDiagnosis() {
	switch abilities := t.abilities(); {
	case abilities.Profile && t.options.Budget >= leastBudgetForDiagnosis:
		t.reserved = max(diagnosisTime, t.options.Budget/15)
	case abilities.Profile && !abilities.Cached && t.options.Budget >= leastBudgetForDiagnosis/2:
		t.reserved = diagnosisTime / 2
	}
	t.options.Budget -= t.reserved
}

// profile measures the step's ceiling and then where the loader's time goes. It leaves
// out a probe that has no time, and the diagnosis then says that it is weak.
func (t *Tuner) profile(last *step) (*step, error) {
	abilities := t.abilities()
	isKnown := t.study.stages.Fed || t.study.stepwiseWinner() != nil && t.study.summarize(t.leader(), "").WaitShare < 2*probe.FedShare
	if isKnown || !abilities.Profile || !t.study.Finished || t.deadline == 0 || last != nil && last.Request.Profile {
		return nil, nil
	}
	config, cached, window := t.leader(), abilities.Cached && last == nil && t.study.slowBaseline() == nil, profileWindow
	if cached {
		window /= 2
	}
	restart := t.restartBetween(t.lastProbed, config)
	limit := min(t.left()+t.reserved-t.forSuggestion-cleanUpTime, restart+4*window+seconds(t.costs.Overhead(config)))
	if limit < restart+window {
		return nil, nil
	}
	proposal := t.proposalOf(PhaseDiagnosis, config, probe.Plan{MinWindow: window, MaxWindow: window, Limit: limit})
	proposal.Request.Cached, proposal.Request.Profile = cached, !cached
	return &step{Proposal: proposal}, nil
}

// recordProfile takes a probe that failed as one that found nothing.
func (t *Tuner) recordProfile(told *step, measurement probe.Measurement) error {
	found := &t.study.profiled
	if config := t.leader(); !found.Config.Same(config) {
		*found = profileResult{Config: config}
	}
	if told.Request.Cached {
		found.Ceiling = measurement.Rate
	} else {
		found.Profile = measurement.Profile
	}
	return t.store.setJSON(profileKey, found)
}
