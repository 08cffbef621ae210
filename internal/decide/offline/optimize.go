package offline

import (
	"time"

	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	searchPrecision = 0.08
	// loserShare is the share of the leader's rate below which a probe may be dropped.
	loserShare = 0.8
)

// optimize probes other settings, until nothing is worth its time or that has run out.
func (t *Tuner) optimize(last *step) (*step, error) {
	s := t.study
	isOutOfTime := last != nil && last.Phase == studies.PhaseSearch && last.trial.Seconds >= last.Plan.Limit.Seconds()
	if s.Finished || s.Confirmation().Winner != nil || isOutOfTime {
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
	if before := s.Trials[len(s.Trials)-1]; before.Disturbed || before.Repeated {
		plan := t.searchPlan(before.Config, limit)
		// It was no loser even then, so one pause must not make it one.
		if before.Disturbed && before.Rate > plan.Floor {
			plan.Floor = 0
		}
		return t.propose(studies.Trial{Config: before.Config, Phase: studies.PhaseSearch}, plan)
	}
	config := t.withoutWorkers()
	if config == nil {
		config = t.nextForTest()
	}
	switch {
	case config != nil:
	case t.followsModel():
		if config = t.nextFromModel(); config == nil {
			config = t.nextForAskedTest()
		} else if plan, fits := t.modelPlan(config, limit); fits {
			return t.propose(studies.Trial{Config: config, Phase: studies.PhaseSearch}, plan)
		} else {
			return nil, nil
		}
	default:
		isSettled := t.isSettled()
		if config = t.nextVariable(limit, isSettled); config != nil || isSettled {
			break
		}
		if t.sampler.Prepare(t.random(streamSampler), t.costs, limit) {
			return t.sample(limit)
		}
		config = t.nextVariable(limit, true)
	}
	if config == nil {
		s.Stages.ModelSettled = t.followsModel()
		return nil, nil
	}
	return t.propose(studies.Trial{Config: config, Phase: studies.PhaseSearch}, t.searchPlan(config, limit))
}

func (t *Tuner) sample(limit time.Duration) (*step, error) {
	stored, err := t.store.Begin()
	if err != nil {
		return nil, err
	}
	config, err := t.sampler.Suggest(stored)
	if err != nil {
		return nil, err
	}
	config = t.study.WithKept(config)
	plan := t.searchPlan(config, limit)
	plan.GiveUp = t.giveUpAfter(config)
	return t.stepOf(stored.ID, studies.Trial{Config: config, Phase: studies.PhaseSearch}, plan), nil
}

// searchPlan gives a configuration more time with each probe that it earns.
func (t *Tuner) searchPlan(config probe.Config, limit time.Duration) probe.Plan {
	s := t.study
	if t.isStepwise() {
		return t.stepwisePlan(limit)
	}
	visits := float64(len(s.ProbesOf(config, "")))
	stretch, longest := min(3, 1+0.7*visits), t.share(windowShare)
	window := min(time.Duration(stretch*float64(search.Window)), longest)
	plan := probe.Plan{MinWindow: window, MaxWindow: 2 * window, Precision: searchPrecision / stretch, Limit: limit}
	if stragglers := s.Stragglers(); stragglers.PerSample > 0 { // a short probe would mostly miss them, and might lead
		plan.MinWindow = min(seconds(5*stragglers.Seconds), longest)
		if !t.followsModel() { // the sampler has only the rates to go by
			plan.MinWindow = max(plan.MinWindow, 2*longest/3)
		}
		plan.MinWindow, plan.MaxWindow = max(window, plan.MinWindow), max(plan.MaxWindow, plan.MinWindow)
	}
	if leader := t.leader(); leader != nil && s.Goal == studies.GoalFastest {
		plan.Floor = loserShare * s.Summarize(leader, "").Rate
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
		if trial.State == studies.Pruned && trial.Rate == 0 {
			allowed = min(2*allowed, t.options.Budget.Seconds())
		}
	}
	return seconds(allowed)
}

// searchTimeLeft keeps back what the confirmation will need, but not from the search's first
// probe: with slow batches, a baseline that is measured three times would be all that the budget buys.
func (t *Tuner) searchTimeLeft() time.Duration {
	leader := t.leader()
	if leader == nil ||
		!t.study.AnyTrial(func(other studies.Trial) bool { return other.Phase == studies.PhaseSearch }) {
		return t.left() - t.share(windowShare)
	}
	return t.left() - t.confirmationReserve(leader) - t.checkReserve(leader)
}
