// Package tuner decides what to try next, when to stop and what to recommend.
// It knows no loader and no SQL.
package tuner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

// ErrNoAnswer means that no configuration inside the space could be measured.
var ErrNoAnswer = errors.New("no configuration could be measured")

// Versioned is an Objective that knows the versions of its libraries. They are
// stored with the study.
type Versioned interface {
	Versions() map[string]string
}

// Tune measures the baseline, searches the space, and confirms the winner with
// fresh probes. If ctx ends first, it returns the study so far, which can be
// resumed. The study is also returned with an error, if it had begun.
func Tune(ctx context.Context, objective probe.Objective, options Options) (*Study, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	if locker, ok := options.Storage.(LockingStorage); ok {
		unlock, err := locker.LockStudy(options.Name)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	if options.Host.Cores == 0 {
		options.Host = host.Detect(ctx)
	}
	if options.Created.IsZero() {
		options.Created = time.Now().UTC().Truncate(time.Second)
	}
	ledger, study, err := openLedger(options)
	if err != nil {
		return nil, err
	}
	if !study.Finished || study.NeedsSoak(options.Soak) {
		err = newRun(objective, options, ledger, study).all(ctx)
	}
	study.conclude()
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = nil
	}
	if err == nil && study.Finished {
		err = ledger.setJSON(overviewKey, study.Overview())
	}
	if err == nil && study.Best == nil {
		err = study.whyNoAnswer()
	}
	return study, err
}

// A run is one call of Tune. What it does next follows from the stored trials
// and the seed alone, so a resumed study takes the path that it would have taken.
type run struct {
	objective probe.Objective
	options   Options
	ledger    ledger
	study     *Study
	grid      *grid
	sampler   sampler
	costs     costs

	// now leaves out paused, the time that was yielded.
	now    func() time.Duration
	paused time.Duration
	// age is the study's age when the clock read 0.
	age time.Duration
	// deadline is 0 until the first batch starts the budget.
	deadline time.Duration
	// reserved is the part of the budget that options.Budget leaves to the diagnosis.
	reserved time.Duration
	// startUp is what it took to get to that batch. A new process costs it again.
	startUp time.Duration
}

func newRun(objective probe.Objective, options Options, l ledger, study *Study) *run {
	r := &run{objective: objective, options: options, ledger: l, study: study}
	clock := probe.ClockOf(objective)
	r.now = func() time.Duration { return clock() - r.paused }
	r.age = options.Elapsed - r.now()
	if n := len(study.Trials); n > 0 {
		r.age += seconds(study.Trials[n-1].EndSeconds)
	}
	r.grid = newGrid(study.Space, study.Defaults)
	r.sampler = newSampler(r.grid, study.Definition)
	r.reserveForEvidence()
	r.observe()
	return r
}

func (r *run) all(ctx context.Context) error {
	if err := r.storeVersions(); err != nil {
		return err
	}
	for _, phase := range []func(context.Context) error{r.baseline, r.search, r.confirm, r.gatherEvidence, r.soak} {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) search(ctx context.Context) error {
	if _, begun := firstConfirmation(r.study.Trials); begun {
		return nil
	}
	for ctx.Err() == nil {
		if err := r.audit(ctx); err != nil {
			return err
		}
		limit := r.searchTimeLeft()
		if limit <= 0 || r.requestsLeft() <= r.requestShare(confirmRequests) {
			return nil
		}
		var trial Trial
		var err error
		if n := len(r.study.Trials); r.study.Trials[n-1].Disturbed || r.study.Trials[n-1].Repeated {
			again := r.study.Trials[n-1].Config
			trial, err = r.measure(ctx, Trial{Config: again, Phase: PhaseSearch}, r.searchPlan(again, limit))
		} else if r.sampler.prepare(r.random(streamSampler), r.costs, limit) {
			trial, err = r.measureSuggested(ctx, limit)
		} else {
			return nil
		}
		if err != nil || trial.Seconds >= limit.Seconds() {
			return err
		}
	}
	return ctx.Err()
}

func (r *run) measureSuggested(ctx context.Context, limit time.Duration) (Trial, error) {
	id, p, err := r.ledger.suggest(r.grid, r.sampler)
	if err != nil {
		return Trial{}, err
	}
	config := r.grid.space.config(p)
	plan := r.searchPlan(config, limit)
	plan.GiveUp = r.giveUpAfter(config)
	return r.probe(ctx, id, Trial{Config: config, Phase: PhaseSearch}, plan)
}

func (r *run) measure(ctx context.Context, trial Trial, plan probe.Plan) (Trial, error) {
	id, err := r.ledger.begin(r.grid, r.grid.locate(trial.Config))
	if err != nil {
		return trial, err
	}
	return r.probe(ctx, id, trial, plan)
}

// probe runs a trial that the ledger has begun, and stores it. The error is
// for the study as a whole: a configuration that fails is a result.
func (r *run) probe(ctx context.Context, id int, trial Trial, plan probe.Plan) (Trial, error) {
	number := len(r.study.Trials) + 1
	r.report(number, trial, false)
	r.addPatience(&plan, trial)
	r.limitRequests(&plan, trial.Phase)
	plan.MaxMemory = r.study.Limits.MaxMemory(r.study.Host)
	began := r.now()
	request := probe.Request{Config: maps.Clone(trial.Config), Step: r.study.Step, Seed: r.random(streamProbe).Uint64(), Audit: trial.Phase == PhaseAudit}
	measurement, err := probe.Measure(ctx, r.objective, request, plan)
	trial.Measurement, trial.State = measurement, Complete
	switch {
	case errors.As(err, &trial.Error):
		trial.State, trial.Failure = Failed, &trial.Error.Code
	case measurement.Pruned || measurement.CutShort || errors.Is(err, probe.ErrOutOfTime):
		trial.State = Pruned
	case err != nil:
		return trial, errors.Join(err, r.ledger.abandon(id))
	}
	ended := r.now()
	if r.deadline == 0 && (measurement.Rate > 0 || slices.ContainsFunc(r.study.Trials, Trial.usable)) {
		began = r.startBudget(began, ended, measurement)
	}
	trial.Seconds, trial.EndSeconds = (ended - began).Seconds(), (r.age + ended).Seconds()
	trial.Disturbed = r.isDisturbed(trial)
	trial.OverLimit = r.study.overLimit(trial)
	// The first refusal may be owed to the probes before it.
	trial.Repeated = trial.trouble() == probe.RateLimited && trial.Phase != PhaseSoak && trial.Phase != PhaseAudit && !slices.ContainsFunc(r.study.Trials, func(t Trial) bool {
		return t.Repeated && t.Config.Equal(trial.Config)
	})

	r.study.Trials = append(r.study.Trials, trial)
	stored := &r.study.Trials[number-1]
	r.observe()
	stored.Leader = r.leader()
	err = r.ledger.finish(id, *stored)
	stored.Batches = nil
	if err != nil {
		return *stored, err
	}
	if r.report(number, *stored, true); trial.Phase != PhaseSoak {
		r.backOff(ctx, trial)
	}
	return *stored, nil
}

// startBudget dates the budget from the probe's first batch. It returns when
// the probe itself began, after the start of a process.
func (r *run) startBudget(began, ended time.Duration, m probe.Measurement) time.Duration {
	firstBatch := ended
	if m.Rate > 0 {
		firstBatch = began + m.StartUp
	}
	r.deadline = firstBatch + r.options.Budget
	r.startUp = r.options.Elapsed + firstBatch - began
	return max(began, firstBatch-seconds(m.FactorySeconds+m.FirstBatchSeconds))
}

func (r *run) observe() {
	r.study.markWrong()
	if _, begun := firstConfirmation(r.study.Trials); !begun {
		r.sampler.observe(r.study.Trials)
	}
	r.costs = newCosts(r.study.Trials)
}

func (r *run) leader() probe.Config {
	if c, begun := confirmationOf(r.study); begun {
		return c.answer(r.study)
	}
	if p := r.sampler.leader(); p != nil {
		return r.grid.space.config(p)
	}
	return nil
}

// left returns the rest of the budget, which is none once the requests are spent.
func (r *run) left() time.Duration {
	if r.requestsLeft() <= 0 {
		return 0
	}
	if r.deadline == 0 {
		return r.options.Budget
	}
	return r.deadline - r.now()
}

// The random streams of one trial.
const (
	streamSampler = iota
	streamProbe
	streams
)

func (r *run) random(stream int) *rand.Rand {
	var seed [32]byte
	copy(seed[:], fmt.Sprintf("%x/%x", r.study.Seed, len(r.study.Trials)*streams+stream))
	return rand.New(rand.NewChaCha8(seed))
}

func (r *run) storeVersions() error {
	versioned, ok := r.objective.(Versioned)
	if !ok {
		return nil
	}
	r.study.Versions = versioned.Versions()
	return r.ledger.setJSON(versionsKey, r.study.Versions)
}

func (r *run) report(number int, trial Trial, done bool) {
	if r.options.Progress == nil {
		return
	}
	progress := Progress{Number: number, Trial: trial, Done: done, Left: max(0, r.left()), Started: r.deadline != 0}
	if n := len(r.study.Trials); n > 0 && r.study.Trials[n-1].Leader != nil {
		progress.Leader = r.study.Trials[n-1].Leader
		progress.LeaderRate = r.study.summarize(progress.Leader, "").Rate
	}
	r.options.Progress(progress)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
