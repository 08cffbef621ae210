package offline

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// propose begins a trial whose configuration no sampler chose.
func (t *Tuner) propose(trial studies.Trial, plan probe.Plan) (*step, error) {
	stored, err := t.store.Begin()
	if err == nil {
		err = t.grid.SetParams(stored, trial.Config)
	}
	if err != nil {
		return nil, err
	}
	return t.stepOf(stored.ID, trial, plan), nil
}

// stepOf gives a trial that the store has begun the bounds that every probe has.
func (t *Tuner) stepOf(id int, trial studies.Trial, plan probe.Plan) *step {
	t.report(len(t.study.Trials)+1, trial, false)
	t.addTimeouts(&plan, trial)
	t.limitRequests(&plan, trial.Phase)
	proposal := t.proposalOf(trial.Phase, trial.Config, plan)
	proposal.Request.Audit = trial.Phase == studies.PhaseAudit
	return &step{Proposal: proposal, trial: trial, id: id, began: t.now()}
}

func (t *Tuner) proposalOf(phase string, config probe.Config, plan probe.Plan) Proposal {
	plan.MaxMemory = t.study.Limits.MaxMemory(t.study.Host)
	if plan.Limit = max(time.Millisecond, plan.Limit); !plan.LimitFromFirstBatch {
		plan.Limit += t.subject.Restart()
	}
	request := probe.Request{Config: maps.Clone(config), Step: t.study.Step, Seed: t.random(streamProbe).Uint64()}
	if t.checks() {
		request.Against = maps.Clone(t.study.Defaults)
	}
	return Proposal{Phase: phase, Plan: plan, Request: request}
}

// recordTrial judges a measurement and stores it. The error is for the study
// as a whole: a configuration that fails is a result.
func (t *Tuner) recordTrial(told *step, measurement probe.Measurement, err error) error {
	trial := told.trial
	trial.Measurement, trial.State = measurement, studies.Complete
	switch {
	case errors.As(err, &trial.Error):
		trial.State, trial.Failure = studies.Failed, &trial.Error.Code
	case measurement.Pruned || measurement.CutShort || errors.Is(err, probe.ErrOutOfTime):
		trial.State = studies.Pruned
	case err != nil:
		return errors.Join(err, t.store.Abandon(told.id))
	}
	began, ended := told.began, t.now()
	if t.deadline == 0 && (measurement.Rate > 0 || slices.ContainsFunc(t.study.Trials, studies.Trial.Usable)) {
		began = t.startBudget(began, ended, measurement)
	}
	trial.Seconds, trial.EndSeconds = (ended - began).Seconds(), (t.age + ended).Seconds()
	trial.Rough = trial.Phase == studies.PhaseConfirm && trial.CutShort && !trial.OutOfRequests
	trial.Disturbed = t.isDisturbed(trial)
	trial.OverLimit = t.study.LimitsBrokenBy(trial)
	trial.Repeated = t.earnsRetry(trial)

	t.study.Trials = append(t.study.Trials, trial)
	stored := &t.study.Trials[len(t.study.Trials)-1]
	if stored.Reopens = t.missedStragglers(); stored.Reopens {
		t.phases, t.study.Stages.Winner = slices.Insert(t.phases, 0, t.optimize), nil
	}
	t.study.MarkWrong()
	t.advanceTest() // this trial may end it
	t.observe()
	stored.Leader = t.leader()
	if err = t.saveLog(); err == nil {
		err = t.store.Finish(told.id, *stored)
	}
	stored.Batches = nil
	if err != nil {
		return err
	}
	told.trial = *stored
	t.askForSetAside(*stored)
	t.report(len(t.study.Trials), *stored, true)
	t.pause = t.backOff(trial)
	return nil
}

func (t *Tuner) stageStep(config probe.Config, plan probe.Plan) *step {
	t.addTimeouts(&plan, studies.Trial{Config: config, Phase: studies.PhaseStage})
	return &step{Proposal: t.proposalOf(studies.PhaseStage, config, plan)}
}

// supplyStep is a probe of the loader without the step.
func (t *Tuner) supplyStep(config probe.Config, plan probe.Plan) *step {
	next := t.stageStep(config, plan)
	next.Request.Supply, next.Request.Step = true, 0
	return next
}

func (t *Tuner) recordStage(told *step, measurement probe.Measurement, err error) error {
	if _, failed := errors.AsType[*probe.Failure](err); err != nil && !failed && !errors.Is(err, probe.ErrOutOfTime) {
		return err
	}
	measurement.Batches = nil
	switch s, found := t.study, (supply.Probe{Config: told.Request.Config, Measurement: measurement}); {
	case told.Request.Epoch != probe.WithoutCache:
		t.recordCache(told, measurement)
	case s.Finished:
		if found.CutShort {
			found.Rate = 0
		}
		s.Extra.Probes = append(s.Extra.Probes, found)
	case told.Request.Cached:
		s.Stages.Ceiling = &found
	default:
		s.Stages.Supplies = append(s.Stages.Supplies, found)
	}
	return nil
}

// The random streams of one trial. A further one would change every seeded study.
const (
	streamSampler = iota
	streamProbe
	streams
)

func (t *Tuner) random(stream int) *rand.Rand {
	var seed [32]byte
	copy(seed[:], fmt.Sprintf("%x/%x", t.study.Seed, len(t.study.Trials)*streams+stream))
	return rand.New(rand.NewChaCha8(seed))
}

func (t *Tuner) report(number int, trial studies.Trial, done bool) {
	if t.options.Progress == nil {
		return
	}
	progress := Progress{
		Number: number, Trial: trial, Done: done, Left: max(0, t.left()+t.subject.Restart()), Started: t.deadline != 0,
	}
	if n := len(t.study.Trials); n > 0 && t.study.Trials[n-1].Leader != nil {
		progress.Leader = t.study.Trials[n-1].Leader
		progress.LeaderRate = t.study.Summarize(progress.Leader, "").Rate
	}
	t.options.Progress(progress)
}
