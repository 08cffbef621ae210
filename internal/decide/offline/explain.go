package offline

import (
	"cmp"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	// explainTime is what the probes after the confirmation need at least.
	explainTime = 4 * time.Second
	// cleanUpTime is kept back for the workers of the last probe to stop.
	cleanUpTime = 300 * time.Millisecond
)

// explain probes what each changed knob gives, where the time goes, the cache, and the knobs that may be suggested.
// It leaves out a probe that has no time.
func (t *Tuner) explain(*step) (*step, error) {
	s := t.study
	if !s.Finished || t.deadline == 0 || t.options.MaxRequests > 0 || s.Stages.Fed {
		return nil, nil
	}
	if advice.Conclude(s); s.Best == nil {
		return nil, nil
	}
	var next *step
	for _, config := range advice.ToApportion(s) {
		next = cmp.Or(next, t.sideStep(config, search.Window))
	}
	next = cmp.Or(next, t.profileStep(), t.cacheStep())
	for _, c := range advice.ToSuggest(s) {
		next = cmp.Or(next, t.sideStep(c.Config, max(2*search.Window, min(seconds(c.Seconds), t.share(windowShare)))))
	}
	return next, nil
}

// reserveForExplaining takes its time out of a budget that can spare it. Half of it does for a profile alone.
func (t *Tuner) reserveForExplaining() {
	switch can, share := t.subject.Abilities, t.share(explainShare); {
	case !can.Profile || t.options.MaxRequests > 0:
	case share >= explainTime:
		t.reserved = share
	case share >= explainTime/2 && !can.Cached:
		t.reserved = explainTime / 2
	}
	t.options.Budget -= t.reserved
}

// reserveForSuggestion keeps time for a probe of threads, once the leader waits on idle cores. With slow batches
// the search would use the whole budget, for far less than threads may give.
func (t *Tuner) reserveForSuggestion() {
	s, config := t.study, t.latestLeader()
	_, isInSpace := s.Defaults[probe.FetchThreads]
	if t.forSuggestion > 0 || t.reserved < explainTime || config == nil || isInSpace || !s.Offers(probe.FetchThreads) {
		return
	}
	if leader := s.Summarize(config, ""); s.Observe(config).Bottleneck(1) == supply.Workers {
		t.keepForSuggestion(min(t.share(windowShare), seconds(2*leader.FirstBatchSeconds)) + 4*search.Window)
	}
}

// profileStep measures the step's ceiling, and then where the loader's time goes.
func (t *Tuner) profileStep() *step {
	s, can := t.study, t.subject.Abilities
	config, window := s.Best.Config, probe.UsualWindow
	isStepBound := s.HasSlowSteps() && s.Observe(config).Bottleneck(s.Host.Cores) == supply.Step
	if !can.Profile || isStepBound || t.diagnosed[false] {
		return nil
	}
	isCached := can.Cached && !t.diagnosed[true] && !s.HasSlowSteps()
	if isCached {
		window /= 2
	}
	restart := t.restartBetween(t.lastProbed, config)
	limit := min(t.left()+t.reserved-t.forSuggestion-cleanUpTime, restart+4*window+seconds(t.costs.Overhead(config)))
	if limit < restart+window {
		return nil
	}
	proposal := t.proposalOf(studies.PhaseDiagnosis, config,
		probe.Plan{MinWindow: window, MaxWindow: window, Limit: limit})
	proposal.Request.Cached, proposal.Request.Profile = isCached, !isCached
	return &step{Proposal: proposal}
}

// recordProfile takes a probe that failed as one that found nothing.
func (t *Tuner) recordProfile(told *step, measurement probe.Measurement) {
	found := &t.study.Profiled
	if config := told.Request.Config; !found.Config.Same(config) {
		*found = studies.Profiled{Config: config}
	}
	if t.diagnosed[told.Request.Cached] = true; told.Request.Cached {
		found.Ceiling = measurement.Rate
	} else {
		found.Profile = measurement.Profile
	}
}

// sideStep returns nil for settings that have no time for a probe.
func (t *Tuner) sideStep(config probe.Config, window time.Duration) *step {
	s := t.study
	restart := t.restartBetween(t.lastProbed, config)
	limit := min(t.left()+t.reserved-cleanUpTime, restart+window+t.share(explainShare))
	// Where no knob gives the batch size, the overhead already holds the first round.
	needed := restart + window +
		seconds(max(t.costs.Overhead(config), s.Best.FirstBatchSeconds)+s.Best.FirstBatchSeconds)
	if t.options.SkipCheck || limit < needed {
		return nil
	}
	plan := probe.Plan{MinWindow: window, MaxWindow: 2 * window, Precision: searchPrecision, Limit: limit}
	if s.HasSlowSteps() {
		return t.supplyStep(config, plan)
	}
	return t.stageStep(config, plan)
}
