package offline

import (
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// soak runs the answer for longer, outside the budget. An answer that does not last is given up.
func (t *Tuner) soak(last *step) (*step, error) {
	if last != nil {
		if last.trial.Leader.Same(last.trial.Config) {
			return nil, nil
		}
		return nil, t.store.SetFinished(t.study, false)
	}
	answer := t.leader()
	if answer == nil || t.requestsLeft() <= 0 || !t.study.NeedsSoak(t.options.Soak) {
		return nil, nil
	}
	if err := t.store.SetOverview(nil); err != nil {
		return nil, err
	}
	plan := probe.SoakPlan(t.options.Soak)
	plan.Limit, plan.LimitFromFirstBatch = t.options.Soak+max(soakPatience, t.options.Soak/2), true
	return t.propose(studies.Trial{Config: answer, Phase: studies.PhaseSoak}, plan)
}
