package offline

import (
	"fmt"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	// fedWatch is for how long a step must be seen to be fed.
	fedWatch = 4 * time.Second
	// stepwiseWindow is the most that a probe of slow steps goes on after its first batch.
	stepwiseWindow = 16 * time.Second
)

// baseline measures the job's own settings, and ends the study if they keep its step fed.
func (t *Tuner) baseline(last *step) (*step, error) {
	s := t.study
	if s.Finished {
		return nil, nil
	}
	if !s.AnyTrial(studies.Trial.Usable) {
		return t.firstRate(last)
	}
	if next := t.ceiling(); next != nil || !t.seemsFed() {
		return next, nil
	}
	own, window := s.OwnProbes()[0], min(fedWatch, t.share(confirmShare))
	if own.Steps == nil && len(s.Trials) < usualRepeats && t.left() > window {
		plan := probe.Plan{MinWindow: window / 2, MaxWindow: window / 2, Thorough: true, Limit: min(t.left(), 2*window)}
		return t.propose(studies.Trial{Config: s.Defaults, Phase: studies.PhaseBaseline}, plan)
	}
	// Starting many workers hides how soon one has its batch, so the loader alone shows how few would do.
	limit := min(window, t.left()) / 2
	if s.Stages.Supplies == nil && s.Defaults.Int(probe.Workers) > 2 && limit.Seconds() > 3*own.FirstBatchSeconds {
		return t.supplyStep(s.Defaults, probe.Plan{MinWindow: limit / 3, MaxWindow: limit / 3, Limit: limit}), nil
	}
	s.Stages.Fed = true
	return nil, t.finish()
}

// firstRate makes sure that one trial has a rate, from which the search can start.
// If the user's own settings take more than there is, smaller ones stand in.
func (t *Tuner) firstRate(last *step) (*step, error) {
	s := t.study
	next := studies.Trial{Config: s.Defaults, Phase: studies.PhaseBaseline}
	switch {
	case last == nil && t.left() <= 0 || last != nil && last.trial.Error == nil:
		return nil, nil
	case last == nil:
	case last.trial.Repeated && t.left() > 0:
		next.Config, next.Phase = last.trial.Config, last.trial.Phase
	default:
		if next.Config, next.Phase = t.smallerThan(last.trial), studies.PhaseSearch; next.Config == nil {
			return nil, fmt.Errorf("the baseline (%s) failed: %w", s.Defaults, t.latestOwnFailure())
		}
	}
	plan := t.searchPlan(next.Config, t.share(baselineShare))
	if next.Phase == studies.PhaseBaseline && t.hasFixedStep() {
		plan.Stepwise, plan.EndsIfFed = min(3*fedWatch, t.share(stepwiseShare)), true
	}
	return t.propose(next, plan)
}

func (t *Tuner) latestOwnFailure() (failure *probe.Failure) {
	for _, trial := range t.study.Trials {
		if trial.Phase == studies.PhaseBaseline {
			failure = trial.Error
		}
	}
	return failure
}

// smallerThan returns the baseline with the least of each knob that costs something: first of those that leave
// the training as it is, and then of all. It returns nil if that would not help a trial that has failed.
func (t *Tuner) smallerThan(failed studies.Trial) probe.Config {
	if t.left() <= 0 || failed.Wrong == "" && !failed.Error.IsShortage() && failed.Error.Code != probe.RateLimited {
		return nil
	}
	least, configs := probe.Config{}, []probe.Config{t.study.Defaults}
	for _, changes := range []bool{false, true} {
		for _, knob := range probe.KnownKnobs() {
			if knob.Cost != nil && changes == (knob.Changes != probe.ChangesNothing) {
				least[knob.Name] = 0
			}
		}
		configs = append(configs, t.grid.Nearest(least, t.study.Defaults))
	}
	configs = append(slices.CompactFunc(configs, probe.Config.Same), nil)
	return configs[slices.IndexFunc(configs, failed.Config.Same)+1]
}

// hasFixedStep reports whether there is a step, real or emulated, and no knob is free to change what it takes.
func (t *Tuner) hasFixedStep() bool {
	s := t.study
	return (s.Step > 0 || t.subject.Abilities.Supply) && s.Goal == studies.GoalFastest &&
		t.options.MaxRequests == 0 && !s.MayChangeStep()
}

// ceiling measures the step alone, where the baseline may not have shown it as it is: a device may work on while
// the loop waits, and workers may take the step's cores.
func (t *Tuner) ceiling() *step {
	s, own := t.study, t.study.OwnProbes()
	if !t.hasFixedStep() || !t.subject.Abilities.Cached || s.Stages.Ceiling != nil || len(own) == 0 ||
		len(s.Trials) > 1 || t.left() <= 0 {
		return nil
	}
	base := own[0]
	isFed := base.WaitShare < probe.FedShare
	mayHideStep := s.HasDevice() && !isFed
	mayCrowdStep := isFed && !s.Defaults.InProcess() && base.Cores > supply.FullCores*s.Host.Cores
	if !mayHideStep && !mayCrowdStep {
		return nil
	}
	next := t.stageStep(t.withWorkers(s.Defaults, min(1, s.Defaults.Int(probe.Workers))), probe.Plan{
		MinWindow: time.Second, MaxWindow: time.Second, Stepwise: fedWatch, EndsIfFed: true,
		Limit: min(t.left(), t.share(baselineShare)),
	})
	next.Request.Cached = true
	return next
}

func (t *Tuner) seemsFed() bool {
	s, own := t.study, t.study.OwnProbes()
	if !t.hasFixedStep() || len(own) == 0 || len(own) < len(s.Trials) || !s.BaselineAllowed() {
		return false
	}
	seen, lost := s.Observe(s.Defaults), s.Lost(s.Defaults)
	if own[0].Steps != nil && !slices.Contains(s.Space.ValuesOf(probe.PersistentWorkers), any(!seen.Persistent)) {
		lost -= seen.Starting / seen.Period // nothing would shorten the wait at each epoch's start
	}
	ceiling := s.Stages.Ceiling
	isCrowded := ceiling != nil && ceiling.Rate > 0 && abtest.KnobGain*ceiling.Observation().Step < seen.Step
	return lost < probe.FedShare && !isCrowded
}
