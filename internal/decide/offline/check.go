package offline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// leastCheckTime lets a check collect what is already known, even at the end of the budget.
const leastCheckTime = time.Second

func (t *Tuner) checks() bool {
	_, hasWorkers := t.study.Defaults[probe.Workers]
	_, hasThreads := t.study.Defaults[probe.ReadThreads]
	return t.subject.Abilities.Compare && (hasWorkers || hasThreads) && !t.options.SkipCheck
}

// checkOf returns the check that a winner still needs, or nil. Its probes have usually shown enough.
func (t *Tuner) checkOf(winner probe.Config) *step {
	s, config := t.study, maps.Clone(t.study.Defaults)
	for knob, value := range winner {
		if equivalence.IsPromised(knob) {
			config[knob] = value
		}
	}
	isDone := slices.ContainsFunc(s.Checks, func(c equivalence.Check) bool { return c.Final && c.Config.Same(config) })
	if !t.checks() || isDone || s.Evidence().Unshown(config) == nil && !t.hasShortStream(winner) {
		return nil
	}
	plan := probe.Plan{Limit: max(leastCheckTime, t.left()/2), StartPatience: t.options.StartTimeout}
	if t.study.Trials[0].Rate > 0 {
		plan.StartPatience = leastPatience + 2*t.startUp
	}
	return &step{Proposal: t.proposalOf(studies.PhaseCheck, config, plan), began: t.now()}
}

// hasShortStream reports whether whole epochs are short enough to be compared too.
func (t *Tuner) hasShortStream(winner probe.Config) bool {
	s := t.study
	own, epoch := s.Summarize(s.Defaults, ""), 0
	for _, trial := range s.Trials {
		epoch = max(epoch, trial.EpochSamples)
	}
	isStream := slices.ContainsFunc(s.Checks, func(c equivalence.Check) bool { return c.Stream })
	isShort := own != nil && epoch > 0 && float64(epoch)/own.Rate < t.share(windowShare/2).Seconds()
	return isStream && isShort && winner[probe.Workers] != s.Defaults[probe.Workers] && t.options.MaxRequests == 0
}

// checkReserve is the time that the search keeps for a leader's check.
func (t *Tuner) checkReserve(leader probe.Config) time.Duration {
	if !t.checks() || t.study.Evidence().Unshown(leader) == nil {
		return 0
	}
	return t.probeCost(leader, 0) + leastCheckTime
}

func (t *Tuner) recordComparison(told *step, found *probe.Comparison) {
	isFinal, config := told.Phase == studies.PhaseCheck, told.Request.Config
	if found == nil && !isFinal {
		return
	}
	c := equivalence.Check{Config: config, Workers: config.Int(probe.Workers), Final: isFinal}
	if c.Comparison = *cmp.Or(found, &probe.Comparison{}); isFinal {
		c.Seconds = (t.now() - told.began).Seconds()
	}
	t.study.Checks = append(t.study.Checks, c)
}

// audit probes one worker, even outside the space, if that is needed to judge a trial.
func (t *Tuner) audit() (*step, error) {
	trial := t.study.NeedsAudit()
	if trial == nil || t.left() <= 0 {
		return nil, nil
	}
	needed := seconds(1.2 * float64(trial.Config.Int(probe.Workers)*trial.Fingerprints.Samples) / trial.Rate)
	window := max(search.Window, min(needed, t.share(windowShare)))
	plan := probe.Plan{MinWindow: window, MaxWindow: window, Limit: min(t.left(), t.share(baselineShare))}
	return t.propose(studies.Trial{Config: trial.Config.With(probe.Workers, 1), Phase: studies.PhaseAudit}, plan)
}
