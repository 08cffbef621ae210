package tuner

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// The checks together get checkShare of the budget. The first may take firstCheckShare of that.
	checkShare, firstCheckShare = 0.095, 0.8
	leastCheckTime              = 50 * time.Millisecond
	// checkedWorkers are the fewest among which a fault can show.
	checkedWorkers = 2
	checkedThreads = 8
)

// A check is one comparison with the user's own settings. The first steers the search, and a Final one is of a winner.
type check struct {
	Workers int     `json:"workers"`
	Final   bool    `json:"final"`
	Seconds float64 `json:"seconds"`
	probe.Comparison
}

// SameTraining says what is known of whether the answer gives the job the samples that its own settings do.
type SameTraining struct {
	// Checked says that the answer passed, on that many Samples.
	Checked bool `json:"checked"`
	Samples int  `json:"samples"`
	// Seconds is what the checks took of the budget.
	Seconds float64 `json:"seconds"`
	// Stream says that the samples are the same as a set, and that their order follows the worker count.
	Stream bool `json:"stream"`
	// Reason says why there was no check or, if Checked, why it was with fewer workers than the answer has.
	Reason string `json:"reason,omitempty"`
	// Except lists the knobs that the answer changes, and whose effect was not compared.
	Except []string `json:"except,omitempty"`
}

func (t *Tuner) checks() bool {
	_, hasWorkers := t.study.Defaults[probe.Workers]
	_, hasThreads := t.study.Defaults[probe.ReadThreads]
	return t.subject.Abilities.Compare && (hasWorkers || hasThreads) && !t.options.SkipCheck
}

func (t *Tuner) checkTimeLeft() time.Duration {
	if !t.checks() {
		return 0
	}
	return seconds(checkShare*t.options.Budget.Seconds()) - t.checking
}

func (t *Tuner) firstCheck(last *step) (*step, error) {
	if last != nil || !t.checks() || t.study.checks != nil || t.study.Finished {
		return nil, nil
	}
	if t.left() <= 0 && t.options.MaxRequests == 0 { // a resume makes it; now it might first have to start the job again
		return nil, nil
	}
	config := maps.Clone(t.study.Defaults)
	if own, has := config[probe.ReadThreads].(int); has { // processes for these take too long to start for a first look
		config[probe.ReadThreads] = max(2*own, checkedThreads)
		config[probe.ReadAhead] = max(config.Int(probe.ReadThreads), config.Int(probe.ReadAhead))
	} else {
		config[probe.Workers] = checkedWorkers
	}
	limit := seconds(firstCheckShare * t.checkTimeLeft().Seconds())
	if t.seemsFed() { // it can then only find a fault in the job's own settings
		limit = min(limit, t.untilFedIsDue())
	}
	return t.checkStep(config, limit), nil
}

// checkOf returns the check that a winner still needs, or nil.
func (t *Tuner) checkOf(winner probe.Config) *step {
	isDone := func(c check) bool { return c.Final && c.Workers == winner.Int(probe.Workers) }
	if !t.checks() || t.study.differsOnlyInAdded(winner) || slices.ContainsFunc(t.study.checks, isDone) {
		return nil
	}
	config := maps.Clone(t.study.Defaults)
	for knob, value := range winner {
		if probe.TraitsOf(knob).IsTransport() && t.study.isCovered(knob) { // an added knob has had a check of its own
			config[knob] = value
		}
	}
	return t.checkStep(config, min(t.checkTimeLeft(), t.left()/4))
}

// checkStep returns nil, having stored the reason, where there can be no check.
func (t *Tuner) checkStep(config probe.Config, limit time.Duration) *step {
	proposal := t.proposalOf(PhaseCheck, config, probe.Plan{Limit: limit, StartPatience: t.options.StartTimeout})
	proposal.Request.Against = maps.Clone(t.study.Defaults)
	next := &step{Proposal: proposal, began: t.now()}
	var reason string
	switch {
	case t.options.MaxRequests > 0:
		reason = "it would make requests that --max-requests cannot count"
	case t.study.checks != nil && t.study.checks[0].Samples == 0 && t.study.slowBaseline() != nil:
		reason = t.study.checks[0].Unchecked // it would fail again, with less time
	case limit < leastCheckTime:
		reason = "a tenth of the budget was too short"
	default:
		return next
	}
	_ = t.recordCheck(next, probe.Measurement{Comparison: &probe.Comparison{Unchecked: reason}}) // the next write to the store fails as well
	return nil
}

func (t *Tuner) recordCheck(told *step, measurement probe.Measurement) error {
	if told.Request.Knob != "" {
		return t.recordKnobCheck(told.Request.Knob, measurement)
	}
	took := t.now() - told.began
	t.checking += took
	t.study.checks = append(t.study.checks, check{
		Workers: told.Request.Config.Int(probe.Workers), Final: t.study.checks != nil, Seconds: took.Seconds(),
		Comparison: *cmp.Or(measurement.Comparison, &probe.Comparison{Unchecked: "no comparison was made"}),
	})
	t.observe()
	return t.store.setJSON(checksKey, t.study.checks)
}

func (s *Study) sameTraining() *SameTraining {
	if s.checks == nil || s.Best == nil {
		return nil
	}
	same := &SameTraining{Reason: "the study stopped before its answer was checked"}
	if s.Best.Config.Same(s.Defaults) {
		same.Reason = ""
	}
	for _, c := range s.checks {
		same.Samples, same.Stream = same.Samples+c.Samples, same.Stream || c.Stream
		same.Seconds += c.Seconds
		if c.Final && c.Workers == s.Best.Config.Int(probe.Workers) {
			same.Reason = c.Unchecked
		}
	}
	if s.differsOnlyInAdded(s.Best.Config) {
		for _, knob := range s.ChangedKnobs() {
			same.Samples, same.Reason = same.Samples+s.further.Checks[knob].Samples, ""
		}
	}
	same.Checked = same.Samples > 0
	if !same.Checked {
		same.Reason = cmp.Or(s.checks[0].Unchecked, same.Reason)
	}
	for _, knob := range s.ChangedKnobs() {
		if !s.isCovered(knob) {
			same.Except = append(same.Except, knob)
		}
	}
	return same
}
