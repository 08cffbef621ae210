package tuner

import (
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

const (
	searchPrecision = 0.08
	// loserShare is the share of the leader's rate below which a probe may be dropped.
	loserShare = 0.8
)

// search probes what the sampler suggests, until nothing is worth its time or that has run out.
func (t *Tuner) search(last *step) (*step, error) {
	isOutOfTime := last != nil && last.Phase == PhaseSearch && last.trial.Seconds >= last.Plan.Limit.Seconds()
	if t.study.Finished || t.study.isConfirming() || isOutOfTime {
		return nil, nil
	}
	if audit, err := t.audit(); audit != nil || err != nil {
		return audit, err
	}
	t.reserveForSuggestion()
	limit := t.searchTimeLeft()
	if limit <= 0 || t.requestsLeft() <= t.requestShare(confirmRequests) {
		return nil, nil
	}
	before := t.study.Trials[len(t.study.Trials)-1]
	isToBeRepeated := before.Disturbed || before.Repeated
	// This one probe comes first, since tryouts can use up a short search.
	if config := t.study.withoutWorkers(); config != nil && t.study.Sampler == SamplerFeedtune && !isToBeRepeated && !t.isSettled() {
		return t.propose(Trial{Config: config, Phase: PhaseSearch}, t.searchPlan(config, limit))
	}
	if next, err := t.tryFurther(limit); next != nil || err != nil {
		return next, err
	}
	if next, err := t.tryVariable(limit, t.isSettled()); next != nil || err != nil || t.isSettled() {
		return next, err
	}
	if isToBeRepeated {
		plan := t.searchPlan(before.Config, limit)
		if before.Disturbed && before.Rate > plan.Floor { // it was no loser even then, so one pause must not make it one
			plan.Floor = 0
		}
		return t.propose(Trial{Config: before.Config, Phase: PhaseSearch}, plan)
	}
	if !t.sampler.Prepare(t.random(streamSampler), t.costs, limit) {
		return t.tryVariable(limit, true)
	}
	stored, err := t.store.begin()
	if err != nil {
		return nil, err
	}
	config, err := t.sampler.Suggest(stored)
	if err != nil {
		return nil, err
	}
	config = t.study.withKept(config)
	plan := t.searchPlan(config, limit)
	plan.GiveUp = t.giveUpAfter(config)
	return t.stepOf(stored.ID, Trial{Config: config, Phase: PhaseSearch}, plan), nil
}

// searchPlan gives a configuration more time with each probe that it earns.
func (t *Tuner) searchPlan(config probe.Config, limit time.Duration) probe.Plan {
	visits := float64(len(probesOf(t.study.Trials, config, "")))
	stretch := min(3, 1+0.7*visits)
	window := min(time.Duration(stretch*float64(search.Window)), t.options.Budget/20)
	plan := probe.Plan{MinWindow: window, MaxWindow: 2 * window, Precision: searchPrecision / stretch, Limit: limit}
	// A shorter probe would mostly miss the stalls, and the luckiest would lead.
	plan.MinWindow = max(window, min(seconds(min(5, 4+visits)*t.study.stragglers().Seconds), t.options.Budget/20))
	plan.MaxWindow = max(plan.MaxWindow, plan.MinWindow)
	if leader := t.leader(); leader != nil && t.study.Goal == GoalFastest {
		plan.Floor = loserShare * t.study.summarize(leader, "").Rate
	}
	return plan
}

// giveUpAfter ends a probe that takes far longer than expected, so that a wrong
// guess costs seconds. It doubles with each such probe, in case all are slow to start.
func (t *Tuner) giveUpAfter(config probe.Config) time.Duration {
	rate := t.sampler.ExpectedRate(config)
	if rate == 0 || t.leader() == nil {
		return 0
	}
	expected := t.costs.OfProbe(float64(config.Int(probe.Workers)), float64(max(1, config.Int(probe.BatchSize))), rate)
	allowed := 1.5*(expected+2*t.stepSamples()/rate) + 3
	for _, trial := range t.study.Trials {
		if trial.State == Pruned && trial.Rate == 0 {
			allowed = min(2*allowed, t.options.Budget.Seconds())
		}
	}
	return seconds(allowed)
}

// searchTimeLeft keeps back what the confirmation will need, but not from the search's first
// probe: with slow batches, a baseline that is measured three times would be all that the budget buys.
func (t *Tuner) searchTimeLeft() time.Duration {
	leader := t.leader()
	if leader == nil || !slices.ContainsFunc(t.study.Trials, func(other Trial) bool { return other.Phase == PhaseSearch }) {
		return t.left() - t.options.Budget/20
	}
	return t.left() - t.confirmationReserve(leader) - t.checkReserve(leader)
}
